import pytest

from mapreduce import MapReduce, formats, mapreduce
from tests.support.programs import write
from tests.support.reading import written


def rows(source, reader=None):
    return [row for _, row in mapreduce(MapReduce(source, reader=reader), cluster="inline")]


@pytest.mark.parametrize("name", ["Csv", "JsonLines", "Parquet"])
def test_partition_folders_give_their_columns(work, name):
    if name == "Parquet":
        pytest.importorskip("pyarrow", reason="needs the parquet extra")
    kind = getattr(formats, name)
    content = written(kind(key=None), [(0, {"own": "file's"})])
    write("t/region=a%2Fb c/year=2024/zip=007/own=x/n=1", content)
    write("t/region=north/year=__HIVE_DEFAULT_PARTITION__/zip=123/part", content)
    years = ("2024", "") if name == "Csv" else (2024, None)
    assert rows("t", kind()) == [
        {"own": "file's", "region": "a/b c", "year": years[0], "zip": "007"},
        {"own": "file's", "region": "north", "year": years[1], "zip": "123"},
    ]
    if name == "Parquet":
        assert rows("t", kind(columns=["zip"])) == [{"zip": "007"}, {"zip": "123"}]


def test_other_tools_markers_are_passed_over_and_other_names_are_data(work):
    for name in ("_metadata", "_common_metadata", "_committed_12", "_started_12", "day=1_$folder$"):
        write(f"t/{name}", "marker")
    for name in ("__init__.py", "_metadata.txt", "_notes"):
        write(f"t/{name}", "data")
    assert rows("t") == rows("t/*") == ["data"] * 3
    assert rows("t/_metadata") == ["marker"]
