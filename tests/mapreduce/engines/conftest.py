import pytest

from tests.support.sshd import running_sshd


@pytest.fixture(scope="session")
def shared_sshd(tmp_path_factory):
    with running_sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def sshd(shared_sshd, monkeypatch):
    monkeypatch.setenv("PATH", shared_sshd.path)
    return shared_sshd
