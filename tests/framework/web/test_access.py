import pytest

from framework.errors import ClusterError
from framework.web.access import BindAddress


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("", BindAddress("127.0.0.1", None)),
        ("8080", BindAddress("127.0.0.1", 8080)),
        (":8080", BindAddress("127.0.0.1", 8080)),
        ("0", BindAddress("127.0.0.1", 0)),
        ("0.0.0.0", BindAddress("0.0.0.0", None)),
        ("localhost:8080", BindAddress("127.0.0.1", 8080)),
        ("127.0.0.2:81", BindAddress("127.0.0.2", 81)),
        ("off", None),
    ],
)
def test_the_setting_is_a_port_a_host_or_both(text, place):
    assert BindAddress.parse(text) == place


@pytest.mark.parametrize("text", ["65536", "123456", "0:80", "http://localhost:80", "localhost:http", "::1"])
def test_any_other_setting_is_refused_with_the_forms_that_work(text):
    with pytest.raises(ClusterError, match="HOST:PORT"):
        BindAddress.parse(text)
