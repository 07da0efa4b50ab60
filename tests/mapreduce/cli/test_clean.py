import pytest
from click.testing import CliRunner

from framework.home.folders import CACHE_LAYOUT
from mapreduce.cli.commands.clean import clean


@pytest.mark.parametrize("layout", range(1, CACHE_LAYOUT))
def test_clean_frees_the_cache_of_every_earlier_layout_and_of_no_later_one(home, layout):
    earlier, later = home / f"cache-{layout}", home / f"cache-{CACHE_LAYOUT + 1}"
    for cache in (earlier, later):
        cache.mkdir(parents=True)
        (cache / "blocks").write_bytes(bytes(10))
    assert "Freed 10 B" in CliRunner().invoke(clean).output
    assert not earlier.exists() and later.exists()
