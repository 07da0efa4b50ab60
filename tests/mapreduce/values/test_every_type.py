"""Seeded columns of every Arrow type, by every route. DuckDB or the library that made them is the oracle."""

import contextlib
import itertools
import json
import random
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from framework.errors import TaskError
from mapreduce import Items, JobFailed, Mapper, Sorted, TableMapper
from mapreduce.core.native import decode_value, encode_value
from mapreduce.formats import Csv, JsonLines, Parquet, Pickle
from mapreduce.formats.base.writer import Unwritable
from mapreduce.reducers import Aggregate, Count, Distinct, Max, Min
from tests.support.jobs import as_pair, run, write_a_part_for_each_task
from tests.support.reading import written

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
duckdb, numpy = pytest.importorskip("duckdb"), pytest.importorskip("numpy")
pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")

pytestmark = pytest.mark.usefixtures("work")

ROWS = 24
WORDS = ["", "a", "A b", "007", "é\u3000東", "NULL", "a/b=%41", "longer than a view's twelve bytes"]
REALS = [0.5, -2.25, 1024.0, 0.0, float("inf")]
FOLD = datetime(2026, 11, 1, 5, tzinfo=UTC)  # New York's clocks show 01:00 now, and again in an hour.
INSTANTS = [FOLD + timedelta(minutes=30 * step) for step in range(4)]
MONEY = [Decimal("1.50"), Decimal("-999.99"), Decimal("0.00")]
SPANS = [timedelta(0), timedelta(-1, 5), timedelta(40, 1)]

# Each type, with values to draw from. These can be keys.
SCALARS = {
    **{pa.type_for_alias(f"int{n}"): [-(2 ** (n - 1)), 2 ** (n - 1) - 1, 7] for n in (8, 16, 32, 64)},
    **{pa.type_for_alias(f"uint{n}"): [0, 2**n - 1, 7] for n in (8, 16, 32, 64)},
    pa.bool_(): [True, False],
    pa.float32(): [*REALS, 0.1],
    pa.float64(): [*REALS, 0.1],
    **dict.fromkeys([pa.string(), pa.large_string()], WORDS),
    **dict.fromkeys([pa.binary(), pa.large_binary(), pa.binary(2)], (b"\0\xff", b"ab", b"a\0")),
    **dict.fromkeys([pa.decimal128(5, 2), pa.decimal128(38, 2)], MONEY),
    pa.date32(): [date(1, 1, 1), date(1500, 1, 1), date(2026, 3, 1)],
    **dict.fromkeys([pa.time32("ms"), pa.time64("us"), pa.time64("ns")], (time(0), time(23, 59, 59, 1000))),
    **{pa.timestamp(unit): [datetime(1960, 1, 1), datetime(2026, 3, 1, 1)] for unit in ("ms", "us")},
    pa.timestamp("ns"): [1, 2, -1, 10**18],
    **{pa.timestamp(unit, "America/New_York"): INSTANTS for unit in ("ms", "us", "ns")},
    pa.timestamp("us", "+05:30"): INSTANTS,
    **{pa.duration(unit): SPANS for unit in ("s", "ms", "us", "ns")},
    pa.dictionary(pa.int32(), pa.string()): WORDS,
    pa.dictionary(pa.int8(), pa.string(), ordered=True): WORDS,
    pa.uuid(): [uuid.UUID(int=1).bytes, uuid.UUID(int=2**127).bytes],
}
# These are nested, or DuckDB does not read them.
OTHERS = {
    pa.null(): [None],
    pa.float16(): [numpy.float16(0.1), numpy.float16(2)],
    pa.decimal256(50, 2): MONEY,
    pa.bool8(): [0, 1],
    pa.json_(): ["{}", "[1]"],
    **dict.fromkeys([pa.list_(pa.int32()), pa.large_list(pa.int8())], ([], [1, None], [7])),
    pa.list_(pa.list_(pa.timestamp("ms", "America/New_York"))): [[], [INSTANTS, None, []]],
    pa.map_(pa.string(), pa.float32()): [[], [("a", 0.1), ("a", None)]],
    pa.map_(pa.int16(), pa.list_(pa.decimal128(5, 2))): [[(1, MONEY)], [(2, None)]],
    pa.struct({"x": pa.uint8(), "y": pa.list_(pa.large_string())}): [{"x": 1, "y": WORDS}, {"x": None}],
    pa.struct([pa.field("x", pa.int32(), nullable=False)]): [{"x": 1}],
}
if int(pa.__version__.partition(".")[0]) >= 27:  # Older releases cannot write all of these to Parquet.
    OTHERS |= {
        pa.string_view(): WORDS,
        pa.binary_view(): [b"a", b"b" * 20],
        **dict.fromkeys([pa.decimal32(5, 2), pa.decimal64(12, 2)], MONEY),
        **dict.fromkeys([pa.list_view(pa.int32()), pa.large_list_view(pa.int32())], ([], [1, None], [7])),
        pa.list_(pa.float32(), 2): [[0.1, 0.2], [1, None]],
        pa.fixed_shape_tensor(pa.float32(), [2]): [[0.1, 0.2]],
    }


def drawn(types, seed):
    """Write a table with a column of each type and some nulls, and return it as pyarrow reads it."""
    draw = random.Random(seed)
    columns = {"n": pa.array(range(ROWS), pa.int32())}
    for number, (kind, values) in enumerate(types.items()):
        columns[f"c{number}"] = pa.array([draw.choice([*values, None]) for _ in range(ROWS)], kind)
    table = pa.table(columns)
    table = table.cast(table.schema.set(0, table.schema.field(0).with_nullable(False)))
    pq.write_table(table, "in.parquet", row_group_size=ROWS // 2)
    return pq.read_table("in.parquet")


def assert_same(found, expected):
    assert found.column_names == expected.column_names
    for name in expected.column_names:
        assert found.schema.field(name) == expected.schema.field(name)
        assert repr(found[name].to_pylist()) == repr(expected[name].to_pylist()), expected[name].type


@pytest.mark.parametrize(
    ("seed", "mapper", "options"),
    [
        (1, Mapper(), {}),
        (2, TableMapper(), {}),
        (3, Mapper(), {"partitioner": Sorted(), "partitions": 2, "memory": 1}),
        (4, TableMapper(), {"cache": True}),
    ],
)
def test_a_copy_has_the_schema_and_the_values_of_its_input(seed, mapper, options):
    table = drawn(SCALARS | OTHERS, seed)
    run("in.parquet", mapper, None, "out", reader=Parquet(), writer=Parquet(key=None), **options)
    assert_same(pq.read_table("out"), table)


@pytest.mark.parametrize("types", [SCALARS, OTHERS], ids=["flat", "nested"])
def test_a_copy_that_map_tasks_write_has_them_too(types, monkeypatch):
    write_a_part_for_each_task(monkeypatch)
    table = drawn(types, 5)
    run("in.parquet", TableMapper(), None, "out", reader=Parquet(), writer=Parquet(key=None))
    assert_same(pq.read_table("out"), table)


def test_a_slice_or_a_cell_of_any_column_survives_the_shuffle():
    for column in drawn(SCALARS | OTHERS, 11).columns:
        array = column.chunk(0)
        for view in array[3:9], array[:0], array[4]:
            found = decode_value(encode_value(view))
            assert found.type == view.type
            if isinstance(view, pa.Scalar):
                assert repr(found.as_py()) == repr(view.as_py())
            else:
                assert repr(found.to_pylist()) == repr(view.to_pylist())


def test_keys_group_and_sort_as_in_duckdb():
    drawn(SCALARS, 6)
    groups = run(
        "in.parquet",
        lambda _, row: [((name, cell), row["n"]) for name, cell in row.items()],
        lambda _, numbers: list(numbers),
        reader=Parquet(),
    )
    found = {}
    for (name, _), numbers in groups:
        found.setdefault(name, []).append(numbers)
    assert len(found) == len(SCALARS) + 1
    for name, numbers in found.items():
        query = f"select list(n order by n) from 'in.parquet' group by {name} order by {name} nulls first"
        assert numbers == [each for (each,) in duckdb.sql(query).fetchall()], name


def rows_of(library, table):
    """Return the rows as dicts of the objects that the library gives for their cells."""
    if library == "polars":
        return polars.from_arrow(table).to_dicts()
    if library == "pandas":
        frame = table.to_pandas(types_mapper=pandas.ArrowDtype)
        return [row for _, row in frame.astype(object).iterrows()]
    return table.to_pylist()


@pytest.mark.parametrize("library", ["reader", "tables", "pandas", "polars"])
def test_built_in_reducers_give_what_duckdb_does(library):
    # Polars gives nanoseconds only as microseconds, and a UUID as bytes.
    types = {kind: SCALARS[kind] for kind in SCALARS if kind not in (pa.timestamp("ns"), pa.uuid())}
    if library == "polars":
        del types[pa.timestamp("us", "+05:30")]
    table = drawn(SCALARS if library in ("reader", "tables") else types, 7)
    functions = {"count({})": Count, "count(distinct {})": Distinct, "min({})": Min, "max({})": Max}
    parts = {sql.format(name): make(name) for name in table.column_names for sql, make in functions.items()}
    if library == "tables":
        result = run("in.parquet", TableMapper(), Aggregate(**parts), reader=Parquet())
    elif library == "reader":
        result = run("in.parquet", lambda _, row: [(None, row)], Aggregate(**parts), reader=Parquet())
    else:
        result = run(Items(rows_of(library, table)), lambda _, row: [(None, row)], Aggregate(**parts))
    ((_, found),) = result
    for name in table.column_names:
        # The least and the greatest are compared by their rows, since DuckDB has objects of its own.
        query = f"select count({name}), count(distinct {name}), arg_min(n, {name}), arg_max(n, {name})"
        ((count, distinct, least, greatest),) = duckdb.sql(f"{query} from 'in.parquet'").fetchall()
        own = [found[sql.format(name)] for sql in functions]
        assert own[:2] == [count, distinct], table[name].type
        for value, row in zip(own[2:], (least, greatest), strict=True):
            assert comparable(value) == comparable(table[name][row].as_py()), table[name].type


def comparable(value):
    return value.astimezone(UTC) if getattr(value, "tzinfo", None) else value


@pytest.mark.parametrize("library", ["pandas", "polars", "duckdb"])
def test_a_table_from_any_library_gives_the_pairs_that_it_was_made_of(library):
    class Through(TableMapper):
        def map_table(self, table):
            if library == "pandas":
                return table.to_pandas(types_mapper=pandas.ArrowDtype)
            return polars.from_arrow(table) if library == "polars" else duckdb.from_arrow(table)

    drawn(
        {kind: SCALARS[kind] for kind in SCALARS if kind not in (pa.uuid(), pa.timestamp("us", "+05:30"))}, 8
    )

    def values(mapper):
        rows = run("in.parquet", mapper, reader=Parquet())
        return [{name: comparable(cell) for name, cell in row.items()} for _, row in rows]

    assert values(Through()) == values(Mapper())


@pytest.mark.parametrize("kind", [Csv, JsonLines])
def test_duckdb_reads_a_text_table_as_it_reads_the_parquet(kind):
    # Text has no bytes, and DuckDB does not parse ISO durations.
    lacking = (
        pa.types.is_duration,
        pa.types.is_binary,
        pa.types.is_large_binary,
        pa.types.is_fixed_size_binary,
    )
    drawn({each: SCALARS[each] for each in SCALARS if not any(test(each) for test in lacking)}, 9)
    run("in.parquet", Mapper(), None, "out", reader=Parquet(), writer=kind(key=None))
    source = duckdb.sql("from 'in.parquet'")
    texts = dict.fromkeys(source.columns, "varchar")
    read = "read_csv('out/part*', all_varchar=true, allow_quoted_nulls=false)"
    read = read if kind is Csv else f"read_json('out/part*', columns={texts})"
    casts = ", ".join(f"{name}::{type_}" for name, type_ in zip(source.columns, source.types, strict=True))
    assert duckdb.sql(f"select {casts} from {read} except all from 'in.parquet'").shape[0] == 0
    assert duckdb.sql(f"from {read}").shape[0] == ROWS


def test_a_folder_gives_a_value_back_or_the_job_refuses_it():
    kept = []
    for number, (kind, values) in enumerate(SCALARS.items()):
        rows = [{"n": n, "a b": cell} for n, cell in enumerate(pa.array([*values, None], kind).to_pylist())]
        writer = Parquet(key=None, partition_by="a b")
        try:
            run(Items(enumerate(rows)), as_pair, None, f"out{number}", writer=writer, split_size="1MB")
        except JobFailed as error:
            assert "a folder's name holds only" in str(error)
            continue
        found = [row for _, row in run(f"out{number}", reader=Parquet(), split_size="1MB")]
        assert repr(sorted(found, key=lambda row: row["n"])) == repr(rows)
        kept.append(kind)
    assert {pa.int8(), pa.float32(), pa.bool_(), pa.string(), pa.date32()} <= set(kept)


@pytest.mark.parametrize("is_bare", [True, False], ids=["numbers", "arrays"])
def test_any_two_numbers_in_a_column_keep_their_values_or_are_refused(is_bare):
    numbers = [300, 2**53 + 1, 0.1, True, Decimal("1.5"), date(2026, 3, 1), numpy.True_, numpy.int8(-1)]
    numbers += [numpy.uint64(2**64 - 1), numpy.float16(0.1), numpy.float32(0.1), numpy.int32(2**24 + 1)]
    kept = 0
    for pair in itertools.permutations(numbers if is_bare else [numpy.array([n]) for n in numbers], 2):
        # The first row is converted by itself.
        pairs = list(enumerate([None, *pair]))
        with contextlib.suppress(TaskError):
            found = pq.read_table(pa.BufferReader(written(Parquet(), pairs)))["value"].to_pylist()
            assert found[1:] == [each.tolist() if hasattr(each, "tolist") else each for each in pair]
            kept += 1
    assert kept > 30


def arrays(library):
    """Return a batch of 300 rows for each of the library's types of number."""
    batch = numpy.random.default_rng(10).integers(0, 100, (300, 2, 4))
    names = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]
    if library == "numpy":
        return [batch.astype(name) for name in [*names, "uint64"]]
    torch = pytest.importorskip("torch")
    return [torch.from_numpy(batch).to(getattr(torch, name)) for name in [*names, "bfloat16"]]


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("kind", [Parquet, JsonLines, Pickle])
def test_a_row_of_a_batch_is_written_alone_and_with_its_numbers(library, kind):
    views = [view for batch in arrays(library) for view in (batch[1], batch[2, :, 1], batch[3, 1, 1])]

    def mapper(*_):
        return [("k", {str(number): view for number, view in enumerate(views)})]

    run(Items([0]), mapper, None, "out", writer=kind())
    ((_, row),) = run("out", reader=kind())
    found = [row[str(number)] for number in range(len(views))]
    if kind is Pickle:
        assert [each.dtype for each in found] == [view.dtype for view in views]
        assert next(Path("out").glob("part*")).stat().st_size < 600 * len(views)
    found = [each.tolist() if hasattr(each, "tolist") else each for each in found]
    assert found == [view.tolist() for view in views]


def written_cell(kind, cell):
    """Return what another program reads of a table that has only this cell."""
    content = written(kind(key=None), [(0, {"x": cell})])
    if kind is JsonLines:
        return json.loads(content)["x"]
    return pq.read_table(pa.BufferReader(content))["x"][0].as_py()


@pytest.mark.parametrize("unit", ["Y", "M", "W", "D", "2D", "h", "m", "s", "10s", "ms", "25us", "ns", "10ns"])
def test_a_numpy_time_of_any_unit_is_written_as_numpy_means_it(unit):
    instants = numpy.array([-3, 50], f"datetime64[{unit}]")
    for times in [instants] if unit in "YM" else [instants, instants.view(f"timedelta64[{unit}]")]:
        read = pandas.Timestamp if times is instants else pandas.Timedelta
        expected = [read(each) for each in times.astype(f"{times.dtype.kind}8[ns]")]
        cells = {
            "scalars": list(times),
            "array": times,
            "masked": numpy.ma.array(times, mask=[1, 0]),
            "records": numpy.rec.fromarrays([times], names="at"),
        }
        for kind in [Parquet, JsonLines] if times is instants else [Parquet]:
            found = written_cell(kind, cells)
            assert list(map(read, found["scalars"])) == list(map(read, found["array"])) == expected
            assert [read(record["at"]) for record in found["records"]] == expected
            assert [each and read(each) for each in found["masked"]] == [None, expected[1]]


@pytest.mark.parametrize("kind", [Parquet, JsonLines])
def test_unusual_arrays_keep_their_numbers(kind):
    assert written_cell(kind, numpy.array([1, 2], ">i4")) == [1, 2]
    assert written_cell(kind, numpy.array([(1, 2.5)], "i4,f8")[0]) == {"f0": 1, "f1": 2.5}
    torch = pytest.importorskip("torch")
    for tensor in torch.tensor([0, 2**40 + 1]), torch.tensor([0, 0.1], dtype=torch.float64):
        assert written_cell(kind, tensor.to_sparse()) == tensor.tolist()


def test_arrays_and_times_that_a_table_would_change_are_refused():
    with pytest.raises(TaskError, match="both date and datetime"):
        written_cell(Parquet, numpy.array([date(2026, 3, 1), datetime(2026, 3, 1, 5)], object))
    with pytest.raises(TaskError, match="no whole number of nanoseconds"):
        written_cell(Parquet, numpy.timedelta64(3, "M"))
    with pytest.raises(Unwritable, match="has no form"):
        written_cell(JsonLines, numpy.timedelta64(3, "M"))
