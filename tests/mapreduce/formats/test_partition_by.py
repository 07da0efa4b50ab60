import datetime
import enum
import json
import os
import resource
from pathlib import Path

import pytest

from mapreduce import Items, TableMapper, formats
from mapreduce.formats import Csv, JsonLines
from mapreduce.storage.layout import folded
from tests.support.jobs import add, as_pair, failure, run
from tests.support.programs import write

pytestmark = pytest.mark.usefixtures("work")

TEXTS = [
    None,
    "",
    "a/b",
    "..",
    ".",
    "=",
    "%",
    "%41",
    "A",
    "a",
    "007",
    "12",
    " x ",
    "a\nb\0",
    "_SUCCESS",
    "$(x)",
]
TEXTS += ["Orlando", "ORLANDO", "caf\xe9", "cafe\u0301", "CAF\xc9", "東京", "हिंदी", "\u202e", "x.gz", "*"]
TEXTS += ["__HIVE_DEFAULT_PARTITION__", "__hive_default_partition__", "x" * 300, "x" * 301, "é\u202e" * 200]


@pytest.fixture(params=["Csv", "JsonLines", "Parquet"])
def kind(request):
    if request.param == "Parquet":
        pytest.importorskip("pyarrow", reason="needs the parquet extra")
    return getattr(formats, request.param)


def store(rows, writer, out="out", **options):
    return run(Items([(None, row) for row in rows]), as_pair, None, out, writer=writer, **options)


def read(source, reader):
    return [row for _, row in run(source, reader=reader)]


def files(folder="out"):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


class Rows(TableMapper):
    pass


def test_rows_go_to_hive_folders_in_their_order_without_those_columns():
    rows = [{"day": f"d{n % 2}", "n": n, "hour": n // 4} for n in range(6)]
    result = store(rows, Csv(key=None, partition_by=["day", "hour"]))
    assert {os.path.relpath(file, "out"): Path(file).read_text() for file in result.files} == {
        "day=d0/hour=0/part-00000.csv": "n\n0\n2\n",
        "day=d0/hour=1/part-00000.csv": "n\n4\n",
        "day=d1/hour=0/part-00000.csv": "n\n1\n3\n",
        "day=d1/hour=1/part-00000.csv": "n\n5\n",
    }
    assert result.stats["records_written"] == 6
    assert "pairs_shuffled" not in result.stats
    assert json.loads(Path("out/_SUCCESS").read_text())["partition_by"] == {"day": "str", "hour": "int"}


def test_any_text_is_a_safe_name_and_comes_back(kind, monkeypatch):
    monkeypatch.setattr("mapreduce.storage.folder._ignores_case", lambda _: True)
    rows = [{"n": str(n), "a b": text} for n, text in enumerate(TEXTS)]
    result = store(rows, kind(key=None, partition_by="a b"))
    assert sorted(read("out", kind()), key=lambda row: int(row["n"])) == rows
    names = [name for name in os.listdir("out") if "=" in name]
    assert len({*map(folded, names)}) == len(TEXTS)
    assert all(not set(name[4:]) & set(" $*()\0\n") for name in names)
    assert {"a b=a", "a b=東京", "a b=%4Frlando"} <= set(names)
    assert result.notes == (
        "Values too long for a folder's name, which other programs will read cut short: 3",
    )


def test_each_type_comes_back_in_rows_and_in_tables(kind):
    pytest.importorskip("pyarrow", reason="needs the parquet extra")
    first = {"n": "a", "s": "12", "i": -(1 << 63), "f": 1e-07, "b": False, "d": datetime.date(2026, 3, 1)}
    rows = [first, dict.fromkeys(first) | {"n": "b"}]
    result = store(rows, kind(key=None, partition_by=list("sifbd")))
    mapper = Rows()
    mapper.columns = tuple(first)
    assert (
        repr(read("out", kind())) == repr([row for _, row in run("out", mapper, reader=kind())]) == repr(rows)
    )
    for source in ("out/s=12", "out/s=1*/*/*", result.files[0]):
        assert repr(read(source, kind())) == repr([first])


def test_values_that_stand_for_plain_ones_are_taken_as_those():
    numpy, pandas = pytest.importorskip("numpy"), pytest.importorskip("pandas")
    values = [numpy.int32(1), enum.IntEnum("Level", "low high").high, pandas.NA]
    store([{"n": 0, "k": value} for value in values], JsonLines(key=None, partition_by="k"))
    assert [row["k"] for row in read("out", JsonLines())] == [1, 2, None]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"k": 1, "n": 0}, {"k": "1", "n": 0}], "holds both the int '1' and the str '1'"),
        ([{"k": 1, "n": 0}, {"k": True, "n": 0}], "holds both the bool 'true' and the int '1'"),
        ([{"k": 1, "n": 0}, {"K": 1}], "partition_by has 'k', but this row has only the columns ['K']"),
        ([{"k": datetime.datetime(2026, 3, 1), "n": 0}], "Use its date()"),
        ([{"k": [1], "n": 0}], "has [1], but a folder's name holds only"),
        ([{"k": "\udc80", "n": 0}], "only Unicode text"),
        ([{"k": 1}], "leaves none for a file"),
        ([{"k": 1, "n": object()}], "the pair with the key None"),
    ],
)
def test_rows_that_no_folder_can_stand_for_fail_the_job(rows, message):
    writer = JsonLines(key=None, partition_by="k")
    assert message in failure(Items([(None, row) for row in rows]), as_pair, None, "out", writer=writer)
    assert not os.path.exists("out")


@pytest.mark.parametrize("names", [["a", "a"], [""], [1], {"a"}, ["x" * 101]])
def test_bad_column_names_are_refused_at_once(names):
    with pytest.raises(ValueError, match="partition_by"):
        Csv(partition_by=names)


def test_each_reducer_writes_its_own_part_in_a_folder_and_spilling_changes_no_byte(kind):
    pairs = [((n % 3, f"w{n % 500}"), n) for n in range(1500)]
    writer = kind(key=("day", "word"), partition_by=["day"])
    for out, memory in (("roomy", None), ("tight", 1)):
        result = run(Items(pairs), as_pair, add, out, writer=writer, partitions=2, memory=memory)
    assert len(result.files) == 6
    for file in result.files:
        assert Path(file).read_bytes() == Path(file.replace("tight", "roomy")).read_bytes()
    assert sorted(((r["day"], r["word"]), int(r["value"])) for r in read("tight", kind())) == sorted(pairs)


def test_a_table_mapper_gives_the_folders_that_its_rows_would(kind):
    pytest.importorskip("pyarrow", reason="needs the parquet extra")
    write("in.csv", "day,n,tag\n" + "".join(f"{n % 3 or ''},{n},t{n % 2}\n" for n in range(30)))
    options = {"reader": Csv(types={"day": int}), "writer": kind(key=None, partition_by=["tag", "day"])}
    run("in.csv", Rows(), None, "tables", cache=False, **options)
    run("in.csv", None, None, "rows", **options)
    assert files("tables") == files("rows")
    assert read("tables", kind()) == read("rows", kind())


def test_no_rows_give_a_table_that_reads_as_empty(kind):
    store([], kind(key=None, partition_by="k"))
    assert read("out", kind()) == []


def test_there_may_be_more_folders_than_open_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit := len(os.listdir("/dev/fd")) + 100, hard))
    try:
        store([{"k": n % (limit + 50), "n": n} for n in range(1000)], JsonLines(key=None, partition_by="k"))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert sum("part-" in file for file in files()) == limit + 50
