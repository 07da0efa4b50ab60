"""TableMapper in whole jobs."""

import gzip
import io
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import Mapper, TableMapper
from mapreduce.formats import Csv, JsonLines, Parquet, WholeFile
from mapreduce.reducers import Aggregate, Count, Sum
from tests.support.jobs import collect, every_layout, failure, run, write_a_part_for_each_task
from tests.support.programs import parts, write
from tests.support.reading import written

pa = pytest.importorskip("pyarrow")
pc = pytest.importorskip("pyarrow.compute")
pq = pytest.importorskip("pyarrow.parquet")

pytestmark = pytest.mark.usefixtures("work")

SALES = "product,quantity,cents\ntea,2,300\njam,1,450\ntea,1,300\n"
TYPED = Csv(types={"quantity": int, "cents": int})
COLUMNS = {
    "int": pa.array([1, None, -300, 1], pa.int16()),
    "huge": pa.array([2**64 - 1, 1, None, 1], pa.uint64()),
    "float": pa.array([1.0, float("nan"), -0.0, 2.5], pa.float32()),
    "bool": [True, False, None, True],
    "text": pa.array(["é\0", "", None, "é\0"], pa.large_string()),
    "category": pa.array(["a", None, "b", "a"]).dictionary_encode(),
    "bytes": [b"\0", b"a", None, b"\0"],
    "day": [date(2026, 3, 1), None, date(1, 1, 1), date(2026, 3, 1)],
    "time": [datetime(2026, 3, 1, 1, tzinfo=UTC), None, datetime(1960, 1, 1, tzinfo=UTC), None],
    "span": [timedelta(1), None, timedelta(0, 1, 5), timedelta(1)],
    "money": [Decimal("1.00"), Decimal("2.50"), None, Decimal("1.00")],
    "nothing": [None] * 4,
}


class Tables(TableMapper):
    def __init__(self, function=lambda table: table, key=None, columns=None):
        self.function, self.key, self.columns = function, key, columns

    def map_table(self, table):
        return self.function(table)


class Rows(Mapper):
    """What the manual says that `Tables` stands for."""

    def __init__(self, key):
        self.key = key

    def map(self, _, row):
        key = tuple(map(row.pop, self.key)) if isinstance(self.key, tuple) else row.pop(self.key, None)
        return [(key, row if len(row) > 1 else next(iter(row.values()), None))]


def revenue(table):
    return pa.table({"product": table["product"], "revenue": pc.multiply(table["quantity"], table["cents"])})


@every_layout
def test_a_table_mapper_feeds_built_in_reducers(layout):
    write("in.csv", SALES + "oat,1,1\n" * 20)
    result = run("in.csv", Tables(revenue, "product"), Sum(), reader=TYPED, **layout)
    assert dict(result) == {"tea": 900, "jam": 450, "oat": 20}
    both = Aggregate(cents=Sum("cents"), n=Count())
    assert dict(run("in.csv", Tables(key="product"), both, reader=TYPED, **layout))["tea"] == {
        "cents": 600,
        "n": 2,
    }


def test_only_the_chosen_columns_are_read_even_from_a_compressed_file():
    Path("in.csv.gz").write_bytes(gzip.compress(SALES.encode()))
    result = run("in.csv.gz", Tables(columns=("cents", "product")), reader=TYPED)
    assert list(result)[1] == (None, {"cents": 450, "product": "jam"})


@pytest.mark.parametrize(
    "key", [*COLUMNS, None, ("text",), ("int", "text", "bytes"), tuple(COLUMNS)], ids=str
)
def test_keys_group_exactly_as_they_do_from_map(key):
    table = pa.table(COLUMNS | {"list": [[1], None, [], [2]], "struct": [{"a": 1}, None, None, {"a": 2}]})
    pq.write_table(pa.concat_tables([table, table]), "a.parquet")
    pq.write_table(pa.concat_tables([table, table]), "b.parquet")

    def groups(first, second):
        return repr(
            list(
                run(
                    {"a.parquet": first, "b.parquet": second}, reducer=collect, reader=Parquet(), partitions=3
                )
            )
        )

    assert groups(Tables(key=key), Rows(key)) == groups(Rows(key), Rows(key))


def test_keys_and_values_of_every_length_arrive_unchanged():
    numbers = [sign * (2**bits + step) for bits in range(63) for step in (-1, 0) for sign in (1, -1)]
    pairs = [("abcdefghi"[: index % 10], number) for index, number in enumerate(numbers)] + [(None, None)]
    pq.write_table(pa.table(list(zip(*pairs, strict=True)), ["k", "v"]), "in.parquet")
    assert list(run("in.parquet", Tables(key="k"), reader=Parquet())) == pairs


def test_a_slice_of_a_table_gives_its_own_rows():
    pq.write_table(pa.table(COLUMNS), "in.parquet")
    sliced = run("in.parquet", Tables(lambda table: table.slice(1), "bool"), reader=Parquet())
    assert repr(list(sliced)) == repr(list(run("in.parquet", Rows("bool"), reader=Parquet()))[1:])


@pytest.mark.parametrize("library", ["polars", "pandas", "duckdb"])
def test_the_result_may_be_any_table_with_the_arrow_stream_interface(library):
    module = pytest.importorskip(library)

    def teas(table):
        if library == "polars":
            return module.from_arrow(table).filter(module.col("product") == "tea")
        if library == "duckdb":
            return module.from_arrow(table).filter("product = 'tea'")
        return table.to_pandas().query("product == 'tea'")  # whose index is no column

    write("in.csv", SALES + "tea,5,300\n")
    result = run("in.csv", Tables(teas, "product", ["product", "cents"]), reader=TYPED, split_size="1MB")
    assert list(result) == [("tea", 300)] * 3


def test_a_bad_cell_is_reported_with_its_file_and_line_and_can_be_skipped():
    layout = {"split_size": 100}
    write("in.csv", SALES + "oat,1,1\n" * 20 + "oat,many,1\noat,1,1\n")
    message = failure("in.csv", Tables(revenue, "product"), Sum(), reader=TYPED, **layout)
    assert 'in.csv line 25: "oat,many,1"' in message
    assert "'quantity', 'many' is not an int" in message
    assert (
        dict(run("in.csv", Tables(revenue, "product"), Sum(), reader=TYPED, skip_bad_records=1, **layout))[
            "oat"
        ]
        == 21
    )


class Prices(TableMapper):
    key = "product"

    def map_table(self, table):
        self.context.count("rows", len(table))
        return pa.table({"product": table["product"], "each": pc.divide(table["cents"], table["quantity"])})


def test_the_row_that_map_table_fails_on_is_named_and_skipped_alone():
    write("in.csv", SALES + "oat,1,1\n" * 5000 + "oat,0,1\noat,1,1\n")
    options = {"reader": TYPED, "split_size": "1MB"}
    assert 'in map_table, at in.csv line 5005: "oat,0,1"' in failure("in.csv", Prices(), Sum(), **options)
    result = run("in.csv", Prices(), Sum(), skip_bad_records=1, **options)
    assert (dict(result), result.counters["rows"]) == ({"tea": 450, "jam": 450, "oat": 5001}, 5004)


def only_few(table):
    assert len(table) < 3, "too many"


@pytest.mark.parametrize(
    ("mapper", "cause"),
    [
        (Tables(lambda table: table["price"]), "KeyError"),
        (Tables(only_few), "too many"),
        (Tables(lambda table: [("a", 1)]), "must return a table or None, not a list"),
        (Tables(key="name"), "returned no column 'name'"),
        (Tables(lambda table: pa.table({"k": [[1]]}), "k"), "list"),
    ],
)
def test_a_fault_of_the_mapper_is_never_skipped_as_a_bad_record(mapper, cause):
    write("in.csv", SALES)
    message = failure("in.csv", mapper, Count(), reader=TYPED, skip_bad_records=9, split_size="1MB")
    assert "the 3 rows from in.csv line 2" in message
    assert cause in message


def test_a_job_that_cannot_give_tables_is_refused_before_it_runs():
    class Misspelt(TableMapper):
        def map_tables(self, table): ...

    write("in.csv", SALES)
    assert "not WholeFile" in failure("in.csv", Tables(), reader=WholeFile())
    assert "Give a reader=" in failure("in.csv", Tables(columns=["cents"]))
    assert "has no header" in failure("in.csv", Tables(), reader=JsonLines())
    with pytest.raises(TypeError, match=r"defines map_tables\(\) but no map_table"):
        run("in.csv", Misspelt())
    with pytest.raises(TypeError, match=r"defines map_tables\(\) but no map_table"):
        run("in.csv", type("Derived", (Misspelt,), {})())


@pytest.mark.parametrize("kind", [Csv, JsonLines, Parquet])
def test_a_table_goes_into_a_table_writer_without_becoming_pairs(kind, monkeypatch):
    class Ending(Tables):
        def teardown(self):
            yield "end", {"int": 0}

    table = pa.table({name: COLUMNS[name] for name in COLUMNS if name not in ("huge", "bytes")})
    pq.write_table(table, "in.parquet")
    writer = kind(key="name")
    run(
        "in.parquet",
        Ending(key="category"),
        None,
        "pairs",
        reader=Parquet(),
        writer=writer,
        partitions=1,
        split_size="1MB",
    )
    write_a_part_for_each_task(monkeypatch)
    monkeypatch.setattr("mapreduce.tasks.operators.tables.pairs_of", None)
    run(
        "in.parquet", Ending(key="category"), None, "whole", reader=Parquet(), writer=writer, split_size="1MB"
    )
    if kind is Parquet:
        assert pq.read_schema(next(Path("whole").glob("part*"))) == pq.read_schema(
            next(Path("pairs").glob("part*"))
        )
        assert repr(pq.read_table("whole").to_pylist()) == repr(pq.read_table("pairs").to_pylist())
    else:
        assert parts("whole") == parts("pairs")


TEXTS = (
    st.none() | st.text("a1,;\"'=+-@( \t\n\r\0\x1f\x7f\\\xa0\u2003\u2028\ufeffé", max_size=4) | st.just("s")
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(TEXTS, st.none() | st.floats(), st.none() | st.integers(-(2**63), 2**63 - 1)),
        min_size=1,
        max_size=3,
    )
)
def test_text_writers_give_the_same_bytes_for_a_table_as_for_its_pairs(rows):
    from mapreduce.formats.arrow.rows import rows_of

    dicts = [dict(zip("sxn", row, strict=True)) for row in rows]
    batch = pa.RecordBatch.from_pylist(
        dicts, pa.schema({"s": pa.string(), "x": pa.float64(), "n": pa.int64()})
    )
    for writer in (Csv(key=None), Csv(key=None, delimiter="\t", header=False), JsonLines(key=None)):
        writer.write_batches(iter([rows_of(batch, None, writer)]), stream := io.BytesIO())
        assert stream.getvalue() == written(writer, [(None, row) for row in dicts])
