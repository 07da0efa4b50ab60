"""Tables whose log says which of their files still count are not read as plain folders."""

import pytest

from tests.support.jobs import failure, run
from tests.support.programs import write

LOGS = {
    "Delta Lake": ("_delta_log/00000000000000000000.json", ""),
    "Spark stream": ("_spark_metadata/0", ""),
    "Hudi": (".hoodie/hoodie.properties", ""),
    "Iceberg": ("metadata/00000-9f.metadata.json", "data/"),
}


def lines(source):
    return [line for _, line in run(source)]


@pytest.mark.parametrize("kind", LOGS)
def test_no_folder_or_pattern_reads_the_files_that_a_log_has_removed(place, kind):
    log, data = LOGS[kind]
    place.put(f"t/{log}", "log")
    place.put(f"t/{data}day=a/0.parquet", "removed")
    place.put("other/day=a/0.parquet", "plain")
    for source in ("", "t", f"t/{data}day=a", f"t/{data}day=*", "t/**/*.parquet", f"t/{data}day=a/0*"):
        assert kind in failure(f"{place.url}/{source}")
    assert lines(f"{place.url}/t/{data}day=a/0.parquet") == ["removed"]  # The user has chosen it.
    assert lines(f"{place.url}/t/{log.partition('/')[0]}") == ["log"]
    assert lines(f"{place.url}/other") == ["plain"]


@pytest.mark.parametrize("kind", ["Delta Lake", "Iceberg"])
def test_a_table_with_no_data_does_not_give_its_log_as_rows(work, kind):
    write(f"t/{LOGS[kind][0]}", "log")
    assert kind in failure("t")


def test_a_link_or_the_working_folder_does_not_hide_the_log(work, monkeypatch):
    write("t/_delta_log/0.json", "log"), write("t/day=a/0.parquet", "removed")
    (work / "link").symlink_to("t/day=a")
    assert "Delta Lake" in failure("link")
    monkeypatch.chdir("t/day=a")
    assert "Delta Lake" in failure("*.parquet")


def test_folders_called_data_and_metadata_are_no_table_by_themselves(work):
    write("t/data/a", "a"), write("t/metadata/a.metadata.json", "b")
    assert lines("t") == ["a", "b"]
