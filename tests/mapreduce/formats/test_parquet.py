import datetime
import gzip
import io
import pickle
import struct
import uuid
from decimal import Decimal

import pytest

from framework.errors import TaskError
from mapreduce import Items, JobFailed, MapReduce, Reducer, mapreduce
from mapreduce.formats import JsonLines, Parquet
from tests.support.programs import parts, python, write
from tests.support.reading import read, values, written

pa = pytest.importorskip("pyarrow", reason="needs the parquet extra")
pq = pytest.importorskip("pyarrow.parquet")


def stored(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def copied(content):
    pairs = pickle.loads(pickle.dumps(read(Parquet(), content)))  # as the shuffle carries them
    return written(Parquet(key=None), pairs)


def test_a_file_is_divided_by_row_group_and_reads_the_chosen_columns():
    pq.write_table(
        pa.table({"a": range(10), "b": list("abcdefghij")}), file := io.BytesIO(), row_group_size=3
    )
    for size in (97, 400, None):
        places = []
        assert read(Parquet(columns=["a"]), file.getvalue(), size, places=places) == [
            ("f", {"a": n}) for n in range(10)
        ]
        assert places == [f"row {n + 1}" for n in range(10)]
    with pytest.raises(TaskError, match="no column 'c'"):
        read(Parquet(columns=["c"]), file.getvalue())
    with pytest.raises(TaskError, match="not Parquet"):
        read(Parquet(), file.getvalue()[:-9])


def test_row_groups_follow_the_rows_alone(monkeypatch):
    monkeypatch.setattr("mapreduce.formats.parquet.writing.GROUP_ROWS", 20)
    pairs = [(n, {"x": None if n < 3 else n / 2, "d": Decimal(n) / 4}) for n in range(400)]
    content = written(Parquet(), pairs, 7)
    assert content == written(Parquet(), pairs)
    assert pq.read_metadata(io.BytesIO(content)).num_row_groups > 2
    assert values(Parquet(), content) == [{"key": key, **row} for key, row in pairs]


@pytest.mark.parametrize(
    "cells",
    [
        [1, "a"],
        ["a", b"a"],
        [1.5, True],
        [datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1, 12)],
        [datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)],
        [datetime.time(1, tzinfo=datetime.UTC)],
        [datetime.date(2024, 3, 1), 5],
        [datetime.timedelta(1), 5],
        [[1.5], [True]],
        [["a"], [b"a"]],
        [[{"on": datetime.date(2024, 3, 1)}], [{"on": datetime.datetime(2024, 3, 1, 12)}]],
        [0.5, 2**53 + 1],
        [2**70],
        [1] * 30 + ["a"],
        [0.5] * 30 + [Decimal(1)],
        [-1] * 30 + [2**63],
        [object()],
    ],
)
def test_no_value_is_changed_to_fit_a_column(monkeypatch, cells):
    monkeypatch.setattr("mapreduce.formats.parquet.writing.GROUP_ROWS", 20)
    for padding in ([], cells[:1]):  # so that the two meet in one conversion, and in two
        with pytest.raises(TaskError, match="types="):
            written(Parquet(), list(enumerate(padding + cells)))


def test_sets_are_sorted_at_any_depth():
    cells = [{"tags": [{8, 0}, None, set()], "n": 1}, None, {"n": 2}]
    rows = values(Parquet(), written(Parquet(value="v"), list(enumerate(cells * 2))))
    expected = [{"tags": [[0, 8], None, []], "n": 1}, None, {"tags": None, "n": 2}]
    assert [row["v"] for row in rows] == expected * 2


def test_neither_of_two_columns_of_one_name_is_lost():
    pq.write_table(pa.table([[1], [2], [3]], names=["a", "a", "b"]), file := io.BytesIO())
    with pytest.raises(TaskError, match="two columns called 'a'"):
        read(Parquet(), file.getvalue())
    assert values(Parquet(columns=["b"]), file.getvalue()) == [{"b": 3}]


MOST = 2**63 - 1
LEAVES = [
    (pa.null(), [None]),
    (pa.bool_(), [True, False]),
    (pa.int8(), [-128, 127]),
    (pa.uint32(), [0, 2**32 - 1]),
    (pa.int64(), [-MOST - 1, MOST]),
    (pa.uint64(), [1, 2**64 - 1]),
    (pa.float32(), [0.1, float("inf")]),
    (pa.float64(), [0.1, 5e-324]),
    (pa.decimal128(5, 2), [Decimal("1.10")]),
    (pa.decimal128(38, 0), [Decimal(1), Decimal("9" * 38)]),
    (pa.decimal128(38, 37), [Decimal("1." + "1" * 37)]),
    (pa.decimal256(76, 10), [Decimal(1), Decimal("9" * 66 + ".0123456789")]),
    (pa.large_string(), ["", "é"]),
    (pa.binary(2), [b"\0\xff"]),
    (pa.date32(), [0, -800_000, 2**31 - 1]),
    (pa.time32("ms"), [1]),
    (pa.time64("ns"), [1000, 1001]),
    (pa.timestamp("ms"), [0, 253_402_300_800_000, MOST]),
    (pa.timestamp("us", "Europe/Berlin"), [1_729_992_600_000_000, 1_729_989_000_000_000, MOST]),
    (pa.timestamp("ns"), [0, 1001, -MOST - 1, MOST]),
    (pa.timestamp("ns", "+05:30"), [0, -1]),
    (pa.duration("s"), [1, 10**13, MOST]),
    (pa.duration("ns"), [0, -1001, -MOST - 1]),
]


def shapes(kind, cells):
    """The type alone, and inside every container. Each begins with rows that tell nothing of it."""
    yield kind, [None, *cells]
    yield pa.list_(kind), [None, [], [None], cells]
    yield pa.struct({"x": kind}), [None, {"x": None}, *({"x": cell} for cell in cells)]
    yield pa.map_(pa.string(), kind), [[], None, [], [], [], [("k", cell) for cell in cells]]
    yield pa.large_list(pa.map_(pa.int8(), pa.list_(kind))), [[[]], [None, [(1, cells), (2, None)]]]


@pytest.mark.parametrize(("kind", "cells"), LEAVES, ids=[str(kind) for kind, _ in LEAVES])
def test_a_copy_keeps_every_value_of_every_type(kind, cells):
    for shape, column in shapes(kind, cells):
        table = pa.table({"c": pa.array(column, shape)})
        copy = pq.read_table(io.BytesIO(copied(stored(table))))
        assert copy.cast(table.schema).equals(table), shape


def test_a_copy_keeps_the_values_of_rarer_types():
    columns = {
        "dictionary": pa.array(["a", None]).dictionary_encode(),
        "half": pa.array([1.5, None]).cast(pa.float16()),
        "fixed": pa.array([[1, 2], [3, None]], pa.list_(pa.int8(), 2)),
        "uuid": pa.array([None, uuid.UUID(int=1).bytes], pa.uuid()),
        "json": pa.array(["{}", None], pa.json_()),
        "never filled": pa.array([[], None], pa.map_(pa.int8(), pa.int8())),
        "a.b": pa.array([[({"x": 1}, 2)], []], pa.map_(pa.struct({"x": pa.int8()}), pa.int8())),
    }
    table = pa.table(columns)
    assert pq.read_table(io.BytesIO(copied(stored(table)))).to_pylist() == table.to_pylist()


def test_nanoseconds_are_kept_without_pandas(work):
    table = pa.table({"t": pa.array([0, 1001], pa.timestamp("ns"))})
    write("in.parquet", stored(table))
    write("pandas.py", "raise ImportError")
    program = """if True:
        from mapreduce import MapReduce, formats, mapreduce
        both = formats.Parquet(key=None)
        mapreduce(MapReduce("in.parquet", None, None, "out", reader=both, writer=both), cluster="inline")
    """
    python("-c", program)
    assert pq.read_table("out").equals(table)


def test_nanoseconds_of_a_time_of_day_reach_json():
    pairs = read(Parquet(), stored(pa.table({"t": pa.array([1001], pa.time64("ns"))})))
    assert written(JsonLines(key=None), pairs) == b'{"t":"00:00:00.000001001"}\n'


def test_int96_keeps_distant_dates_and_nanoseconds():
    far = [datetime.datetime(9999, 12, 31), None, datetime.datetime(1, 1, 1, 0, 0, 0, 1)]
    table = pa.table(
        {"far": far, "fine": pa.array([1001, -1, None], pa.timestamp("ns")), "in": [far, [], None]}
    )
    for store_schema in (False, True):
        content = stored(table, use_deprecated_int96_timestamps=True, store_schema=store_schema)
        assert values(Parquet(columns=["far"]), content) == [{"far": cell} for cell in far]
        assert pq.read_table(io.BytesIO(copied(content))).equals(table)


def int96_file(days, nanoseconds, writer=b"parquet-cpp"):
    """One timestamp, given as its days since 1970 and its time of day."""
    table = pa.table({"t": pa.array([0], pa.timestamp("ns"))})
    content = stored(table, use_deprecated_int96_timestamps=True, compression="none", use_dictionary=False)
    epoch, wanted = (struct.pack("<qi", time, 2_440_588 + day) for day, time in ((0, 0), (days, nanoseconds)))
    return content.replace(epoch, wanted).replace(b"parquet-cpp", writer)


def test_int96_with_a_negative_time_of_day_is_read_as_older_pyarrow_meant_it():
    for days in (0, -700_000):
        expected = datetime.datetime(1970, 1, 1) + datetime.timedelta(days, -1)
        assert values(Parquet(), int96_file(days, -(10**9))) == [{"t": expected}]
    assert pq.read_table(io.BytesIO(copied(int96_file(0, -1))))["t"][0].value == -1


def test_int96_nanoseconds_that_no_type_can_hold_are_counted(work):
    write("in", int96_file(2_932_896, 86_400 * 10**9 - 1, b"impala-4.1."))
    result = mapreduce(MapReduce("in", reader=Parquet()), cluster="inline")
    assert (list(result), result.stats["timestamps_cut"]) == ([("in", {"t": datetime.datetime.max})], 1)


SPARSE = [
    {"n": 1, "note": None, "tags": [], "more": {}},
    {"n": 1.5, "note": "x", "tags": ["a"], "more": {"a": 1}},
    {"late": True, "more": {"b": Decimal("1" * 30)}},
]
FILLED = [
    {"n": 1.0, "note": None, "tags": [], "more": {"a": None, "b": None}, "late": None},
    {"n": 1.5, "note": "x", "tags": ["a"], "more": {"a": 1, "b": None}, "late": None},
    {"n": None, "note": None, "tags": None, "more": {"a": None, "b": Decimal("1" * 30)}, "late": True},
]


def test_a_column_may_be_filled_only_in_a_later_row_group(monkeypatch):
    monkeypatch.setattr("mapreduce.formats.parquet.writing.GROUP_ROWS", 20)
    content = written(Parquet(key=None), [(0, row) for row in SPARSE for _ in range(100)])
    assert values(Parquet(), content) == [row for row in FILLED for _ in range(100)]


def test_a_column_may_be_filled_only_in_another_part(work, engine):
    config = MapReduce(Items(SPARSE), None, Reducer(), "out", writer=Parquet(key=None), partitioner=str)
    result = mapreduce(config, cluster=engine)
    assert [pq.read_table(path).to_pylist() for path in result.files] == [[row] for row in FILLED]
    assert len({pq.read_schema(path) for path in result.files}) == 1
    assert result.stats["output_bytes"] == sum(map(len, parts("out").values()))


def test_parts_with_no_type_in_common_are_refused(work):
    config = MapReduce(Items([1, "a"]), None, Reducer(), "out", writer=Parquet(), partitioner=str)
    with pytest.raises(JobFailed, match=r"(?s)'value'.*int64 and string.*types="):
        mapreduce(config, cluster="inline")


NOON = datetime.datetime(2024, 3, 1, 12)


@pytest.mark.parametrize(
    ("cell", "kind"),
    [
        (1.9, "int64"),
        (5, "bool"),
        (1.239, pa.decimal128(5, 2)),
        (Decimal("1.239"), pa.decimal128(5, 2)),
        (Decimal("0.1234567890123456789"), "double"),
        (16_777_217.0, "float32"),
        (1e300, "float32"),
        (NOON, "date32"),
        (NOON, "time64[us]"),
        (NOON.replace(microsecond=1), "timestamp[ms]"),
        (NOON, pa.timestamp("us", "Asia/Tokyo")),
        ([NOON], pa.list_(pa.date32())),
        ({"a": 1, "b": 2}, pa.struct({"a": pa.int8()})),
        ({"a": 1.9}, pa.map_(pa.string(), pa.int8())),
        ([("a", 1.239)], pa.map_(pa.string(), pa.decimal128(5, 2))),
    ],
)
def test_no_value_is_changed_to_fit_a_given_type(cell, kind):
    with pytest.raises(TaskError, match="in the column 'v'"):
        written(Parquet(value="v", types={"v": kind}), [(1, cell)])


@pytest.mark.parametrize(
    ("cell", "kind", "expected"),
    [
        (2.0, pa.int8(), 2),
        ("12", pa.int32(), 12),
        (1.1, pa.decimal128(5, 2), Decimal("1.10")),
        (7, pa.decimal128(5, 2), Decimal(7)),
        (Decimal("1.10"), pa.float64(), 1.1),
        (0.1, pa.float32(), pytest.approx(0.1)),
        (None, pa.list_(pa.int8()), None),
        ("a", pa.dictionary(pa.int32(), pa.string()), "a"),
        ([1, 2], pa.list_(pa.float32(), 2), [1, 2]),
        ({"b": 1}, pa.struct({"a": pa.string(), "b": pa.int8()}), {"a": None, "b": 1}),
        ({}, pa.struct({"a": pa.string()}), {"a": None}),
        ({"a": 1}, pa.map_(pa.string(), pa.int8()), [("a", 1)]),
        ([("a", 1)], pa.map_(pa.string(), pa.int8()), [("a", 1)]),
    ],
)
def test_a_given_type_takes_the_values_that_it_can_hold(cell, kind, expected):
    if pa.types.is_fixed_size_list(kind):
        pytest.importorskip("pyarrow", "26", reason="an earlier one cannot read a null among such lists")
    content = written(Parquet(key=None, value="v", types={"v": kind}), [(1, cell)] * 2 + [(1, None)])
    column = pq.read_table(io.BytesIO(content))["v"]
    assert (column.type, column.to_pylist()) == (kind, [expected, expected, None])


def test_pandas_missing_values_are_null():
    pandas = pytest.importorskip("pandas")
    content = written(Parquet(key=None), list(enumerate([NOON, pandas.NaT, pandas.NA])))
    assert [row["value"] for row in values(Parquet(), content)] == [NOON, None, None]


def test_a_file_that_is_compressed_as_a_whole_is_read_and_one_that_is_only_named_so():
    content = stored(pa.table({"a": [1]}))
    for data in (content, gzip.compress(content)):
        assert values(Parquet(), data, name="t.parquet.gz") == [{"a": 1}]


def test_no_bad_byte_makes_a_file_shorter():
    content, failures = stored(pa.table({"a": range(50)}), use_dictionary=False, store_schema=False), set()
    for at in range(len(content)):
        try:
            assert len(read(Parquet(), content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])) == 50
        except TaskError as error:
            failures.add(str(error))
    assert any("row group 1 has" in failure for failure in failures)
    assert any("row groups have" in failure for failure in failures)
