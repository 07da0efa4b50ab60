"""What pandas, Polars, DuckDB and Spark mean by their tables, and what a written table keeps."""

import json
import os
import re
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import pytest

from mapreduce import Items, Mapper, Sorted, TableMapper
from mapreduce.core.native import decode_value, encode_value
from mapreduce.formats import Csv, JsonLines, Lines, Parquet, Text
from mapreduce.reducers import Aggregate, Count, Max, Sum
from tests.support.jobs import as_pair, failure, run, write_a_part_for_each_task
from tests.support.programs import python, write

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
duckdb, numpy = pytest.importorskip("duckdb"), pytest.importorskip("numpy")
pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")

pytestmark = pytest.mark.usefixtures("work")


class Giving(TableMapper):
    def __init__(self, make, key=None):
        self.make, self.key = make, key

    def map_table(self, table):
        return self.make()


def giving(make, key=None):
    """Return the arguments of a job whose map_table is called once."""
    write("one.txt", "line\n")
    return "one.txt", Giving(make, key)


def rows(source, mapper=None):
    return [row for _, row in run(source, mapper or Mapper(), reader=Parquet())]


def copy(source, mapper=None, **options):
    run(source, mapper or Mapper(), None, "out", reader=Parquet(), writer=Parquet(key=None, **options))


@pytest.mark.parametrize("mapper", [Mapper(), TableMapper()], ids=["rows", "tables"])
def test_a_copy_of_a_table_with_no_rows_has_its_columns(mapper):
    schema = pa.schema({"n": pa.int8(), "price": pa.decimal128(5, 2)})
    pq.write_table(schema.empty_table(), "in.parquet")
    copy("in.parquet", mapper)
    assert pq.read_table("out").schema == schema


def test_a_named_pandas_index_is_a_column_even_if_it_is_a_range():
    frame = pandas.DataFrame({"x": [4, 5, 6]}, pandas.RangeIndex(1, 7, 2, name="id"))
    frame.to_parquet("in.parquet", row_group_size=2)
    expected = frame.reset_index().to_dict("records")
    assert rows("in.parquet") == rows("in.parquet", TableMapper()) == expected
    assert [row for _, row in run("in.parquet", reader=Parquet(columns=["id"]))] == [
        {"id": n} for n in (1, 3, 5)
    ]
    for result in frame, frame["x"], pa.Table.from_pandas(frame):
        assert list(run(*giving(lambda: result, "id"))) == [(1, 4), (3, 5), (5, 6)]  # noqa: B023


def test_labels_of_a_pandas_index_with_no_name_are_not_dropped_in_silence():
    frame = pandas.DataFrame({"k": ["a", "b"], "x": [1, 2]})
    assert "rename_axis()" in failure(*giving(lambda: frame[["x"]].sum()))
    assert list(run(*giving(lambda: frame.set_index("k", drop=False), "k"))) == [("a", 1), ("b", 2)]


def test_a_pandas_index_that_differs_from_the_column_of_its_name_is_refused():
    frame = pandas.DataFrame({"k": [1, 2]}, pandas.Index([7, 9], name="k"))
    assert "both called 'k'" in failure(*giving(lambda: frame))


def test_a_stored_pandas_index_with_no_name_is_a_column_for_either_mapper():
    pandas.DataFrame({"x": [1, 2]}, ["a", "b"]).to_parquet("in.parquet")
    expected = [{"x": 1, "__index_level_0__": "a"}, {"x": 2, "__index_level_0__": "b"}]
    assert rows("in.parquet") == rows("in.parquet", TableMapper()) == expected

    class Filter(TableMapper):
        def map_table(self, table):
            return table.to_pandas().iloc[[1, 0, 0]]

    assert rows("in.parquet", Filter()) == [expected[1], expected[0], expected[0]]


@pytest.mark.parametrize(
    "cells",
    [
        [date(2026, 3, 1), datetime(2026, 3, 1, 5)],
        [date(2026, 3, 1), 5],
        [datetime(2026, 3, 1), datetime(2026, 3, 1, tzinfo=UTC)],
        [time(1, tzinfo=UTC)],
        [2.5, True],
        ["a", b"b"],
    ],
    ids=str,
)
def test_pandas_objects_that_one_type_would_change_are_refused(cells):
    series = pandas.Series(cells, dtype=object, name="x")
    for result in series, series.astype("category"), pandas.DataFrame({"n": 1}, pandas.Index(series)):
        assert re.search("column '?x", failure(*giving(lambda: result)))  # noqa: B023


def test_pandas_objects_keep_their_nanoseconds_and_nulls():
    instant = pandas.Timestamp(10**18 + 1)
    cells = {"at": [instant, float("nan")], "ats": [[instant], None], "xs": [numpy.array([1, numpy.nan]), []]}
    assert [row for _, row in run(*giving(lambda: pandas.DataFrame(cells, dtype=object)))] == [
        {"at": instant, "ats": [instant], "xs": [1, None]},
        {"at": None, "ats": None, "xs": []},
    ]


def test_a_union_gives_the_values_of_its_members():
    members = ["union_value(t := '24:00:00'::time)", "union_value(n := 1)", "null"]
    query = " union all ".join(f"select {each}::union(t time, n int) x" for each in members)
    end, *others = [cell for _, cell in run(*giving(lambda: duckdb.sql(query)))]
    assert (end.count, others) == (86400 * 10**6, [1, None])


def test_a_file_with_a_type_that_pyarrow_lacks_is_not_called_damaged():
    polars.DataFrame({"x": polars.Series([1], dtype=polars.Int128)}).write_parquet("in.parquet")
    assert "pyarrow cannot read it" in failure("in.parquet", reader=Parquet())


def test_periods_and_intervals_of_pandas_stay_what_they_are():
    frame = pandas.DataFrame(
        {"p": pandas.PeriodIndex(["2026-03", None], freq="M"), "i": pandas.interval_range(0, 2)}
    )
    frame.to_parquet("in.parquet")
    expected = [{"p": frame.p[0], "i": frame.i[0]}, {"p": None, "i": frame.i[1]}]
    assert rows("in.parquet") == [row for _, row in run(*giving(lambda: frame))] == expected
    # These processes have never seen pandas' types.
    job = "MapReduce('in.parquet', output_folder='out', reader=Parquet(), writer=Parquet(key=None))"
    imports = "from mapreduce import MapReduce, mapreduce; from mapreduce.formats import Parquet"
    python("-c", f"{imports}; mapreduce({job}, cluster='inline')")
    pandas.testing.assert_frame_equal(pandas.read_parquet("out"), frame)
    run("in.parquet", Mapper(), None, "csv", reader=Parquet(columns=["p"]), writer=Csv(key=None))
    assert Path("csv/part-00000.csv").read_text() == 'p\n2026-03\n""\n'


def test_an_ordered_categorical_keeps_its_order():
    sizes = pandas.Categorical(["large", "small"], ["small", "medium", "large"], ordered=True)
    pandas.DataFrame({"size": sizes}).to_parquet("in.parquet")
    copy("in.parquet")
    assert list(pandas.read_parquet("out")["size"].cat.categories) == list(sizes.categories)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: polars.DataFrame({"x": polars.Series([object()], dtype=polars.Object)}), "'x' holds Object"),
        (lambda: polars.DataFrame({"x": polars.Series([1], dtype=polars.Int128)}), "'x' holds Int128"),
        (lambda: duckdb.sql("select [1::uhugeint] x"), "'x' holds UHUGEINT"),
        (lambda: duckdb.sql("select '101'::bit x"), "'x' holds BIT"),
        (lambda: duckdb.sql("select '12:00:00+02'::timetz x"), "'x' holds TIME WITH TIME ZONE"),
        (lambda: duckdb.sql("select 1::bignum x"), "DuckDB's own type bignum"),
        (lambda: duckdb.sql("select 1::variant x"), "it is a VARIANT"),
    ],
)
def test_a_column_whose_values_arrow_does_not_have_is_refused(make, reason):
    assert reason in failure(*giving(make), skip_bad_records=1)


def test_nulls_and_series_of_polars_are_values():
    frame = polars.DataFrame({"k": polars.Series(["Object"], dtype=polars.Enum(["Object", "an Object too"]))})
    assert list(run(*giving(lambda: frame.with_columns(x=polars.lit(None)), "k"))) == [("Object", None)]
    assert list(run(*giving(lambda: frame["k"]))) == [(None, "Object")]


def test_intervals_of_duckdb_are_durations_unless_they_have_months():
    query = "select interval '2 days 3 seconds' a, interval '1 month 0.5 seconds' b, '24:00:00'::time c"
    duckdb.sql(f"copy ({query}) to 'in.parquet'")
    for (row,) in rows("in.parquet"), [row for _, row in run(*giving(lambda: duckdb.sql(query)))]:
        assert (row["a"], row["b"], row["c"].count) == (timedelta(2, 3), (1, 0, 5 * 10**8), 86400 * 10**6)
    run("in.parquet", Mapper(), None, "json", reader=Parquet(columns=["a", "b"]), writer=JsonLines(key=None))
    assert json.loads(Path("json/part-00000.jsonl").read_text()) == {"a": "P2DT3S", "b": "P1M0DT0.5S"}
    assert "no duration equals" in failure(
        "in.parquet", Mapper(), None, "out", reader=Parquet(), writer=Parquet()
    )
    assert "an order of its own" in failure("in.parquet", Mapper(), Max("b"), reader=Parquet())


def test_a_variant_in_a_file_is_refused_and_the_other_columns_can_be_read():
    duckdb.sql("copy (select 1 n, 2::variant v) to 'in.parquet'")
    assert "'v': it is a VARIANT" in failure("in.parquet", reader=Parquet())
    assert [row for _, row in run("in.parquet", reader=Parquet(columns=["n"]))] == [{"n": 1}]


@pytest.mark.parametrize("options", [{}, {"cache": True}, {"sort_values": True}, {"large": True}], ids=str)
def test_a_lone_value_column_keeps_its_name_and_type(options, monkeypatch):
    if options.pop("large", False):
        write_a_part_for_each_task(monkeypatch)
    table = pa.table({"shop": pa.array([1], "int16"), "cents": pa.array([300], "int32")})
    run(*giving(lambda: table, "shop"), None, "out", writer=Parquet(key="shop"), **options)
    assert pq.read_table("out") == table
    run(*giving(lambda: table, "shop"), None, "csv", writer=Csv(), **options)
    assert Path(next(Path("csv").glob("part*"))).read_text() == "key,cents\n1,300\n"


@pytest.mark.parametrize("layout", [{}, {"partitions": 2, "partitioner": Sorted()}], ids=["hashed", "sorted"])
def test_a_built_in_reducer_can_name_a_lone_column(layout):
    job = giving(lambda: pa.table({"k": ["a", "a"], "cents": [3, 4]}), "k")
    assert dict(run(*job, Sum("cents"), **layout)) == dict(run(*job, Sum(), **layout)) == {"a": 7}
    assert dict(run(*job, Aggregate(n=Count(), most=Max("cents")), **layout)) == {"a": {"n": 2, "most": 4}}


@pytest.mark.parametrize("is_large", [False, True])
def test_a_column_widens_where_its_values_no_longer_fit_or_its_files_differ(is_large, monkeypatch):
    if is_large:
        write_a_part_for_each_task(monkeypatch)
    os.mkdir("in")
    for number, kind in enumerate(["int8", "int16"]):
        kinds = {"kept": "int8", "big": "int8", "third": "float32", "text": "int8", "mixed": kind}
        table = pa.table({name: pa.array([number], kind) for name, kind in kinds.items()})
        pq.write_table(table, f"in/{number}.parquet")

    def change(key, row):
        return [(key, row | {"big": row["big"] * 1000, "third": row["third"] / 10, "text": str(row["text"])})]

    copy("in", change)
    found = pq.read_table("out")
    assert list(map(str, found.schema.types)) == ["int8", "int64", "double", "string", "int64"]
    assert found.to_pylist()[1] == {"kept": 1, "big": 1000, "third": 0.1, "text": "1", "mixed": 1}


@pytest.mark.parametrize(
    "mark", [{"org.apache.spark.legacyDateTime": ""}, {"org.apache.spark.version": "2.4.8"}]
)
def test_days_in_sparks_legacy_calendar_are_refused(mark):
    def stored(cell):
        pq.write_table(pa.table({"d": [cell]}).replace_schema_metadata(mark), "in.parquet")
        return "in.parquet"

    assert rows(stored(date(1582, 10, 15))) == [{"d": date(1582, 10, 15)}]
    for cell in date(1500, 1, 1), [{"at": datetime(1899, 1, 1).astimezone()}]:
        assert "legacy calendar" in failure(stored(cell), reader=Parquet())
    assert "legacy calendar" in failure("in.parquet", TableMapper(), reader=Parquet())


def test_a_table_has_the_nanoseconds_of_int96_timestamps():
    table = pa.table({"at": pa.array([10**18 + 1, None], "timestamp[ns]")})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    # Arrow's own files are read in another way than those of Impala.
    content = Path("in.parquet").read_bytes()
    for writer in b"parquet-cpp", b"impala-writ":
        Path("in.parquet").write_bytes(content.replace(b"parquet-cpp", writer))
        assert rows("in.parquet", TableMapper()) == table["at"].to_pylist()


def test_a_view_is_encoded_without_the_buffer_that_it_looks_into():
    table = pa.table({"n": range(9999), "text": pa.array(map("{:20}".format, range(9999)), pa.string_view())})
    frame = pandas.DataFrame({"a": range(9999), "b": range(9999), "c": 1}).set_index(["a", "b"])
    for view in table[5:7], table["n"][5:7], table.to_batches()[0][5:7], frame[5:7]:
        assert len(encoded := encode_value({"row": view})) < 2000
        assert decode_value(encoded)["row"].equals(view)


def test_a_view_leaves_behind_the_buffers_of_its_dictionary_and_its_parts():
    texts = pa.array(map("{:20}".format, range(9999)))
    coded, views, places = (
        texts.dictionary_encode(),
        texts.cast(pa.string_view()),
        pa.array(range(9999), "int32"),
    )
    for array in (
        coded,
        pa.ListArray.from_arrays(places, views),
        pa.StructArray.from_arrays([coded, views], ["a", "b"]),
        pa.UnionArray.from_dense(pa.array([0] * 9999, "int8"), places, [texts]),
    ):
        assert len(encoded := encode_value(array[5:7])) < 2000
        assert decode_value(encoded).to_pylist() == array[5:7].to_pylist()
    for cell in coded[5], pa.array([1], pa.time64("ns"))[0]:
        assert len(encoded := encode_value(cell)) < 2000
        assert decode_value(encoded).value == cell.value


def test_a_masked_number_and_a_pandas_row_are_written_as_they_are_meant():
    pairs = [(0, pandas.Series({"n": 1, "list": numpy.ma.array([1, 2], mask=[0, 1])}))]
    for kind in Parquet, JsonLines:
        run(Items(pairs), as_pair, None, kind.__name__, writer=kind(key=None))
        assert [row for _, row in run(kind.__name__, reader=kind())] == [{"n": 1, "list": [1, None]}]


def test_null_folders_are_what_duckdb_takes_them_for():
    for folder in "shop=10/city=NULL", "shop=NULL/city=Oslo":
        os.makedirs(f"in/{folder}")
        pq.write_table(pa.table({"n": [1]}), f"in/{folder}/a.parquet")
    expected = [{"n": 1, "shop": 10, "city": "NULL"}, {"n": 1, "shop": None, "city": "Oslo"}]
    assert rows("in") == rows("in", TableMapper()) == expected


@pytest.mark.parametrize(("number", "kind"), [(2**63 - 1, int), (-(2**63), int), (2**63, str)])
def test_a_folder_holds_any_integer_of_64_bits(number, kind):
    write(f"in/id={number}/a.jsonl", "{}\n")
    assert [row for _, row in run("in", reader=JsonLines())] == [{"id": kind(number)}]


@pytest.mark.parametrize("reader", [Csv(), JsonLines()])
def test_a_folder_whose_escapes_are_not_utf_8_is_refused(reader):
    write("in/city=Z%FCrich/a", "{}\n{}\n")
    assert "'city' is not UTF-8" in failure("in", reader=reader)


def test_a_folder_escapes_only_what_every_program_decodes():
    row = {"n": 1, "Order Date": "a\u3000b c", "Größe (€)": 2}
    run(Items([(0, row)]), as_pair, None, "out", writer=Parquet(key=None, partition_by=list(row)[1:]))
    assert Path("out/Order Date=a\u3000b%20c/Größe (€)=2").is_dir()
    assert rows("out") == polars.read_parquet("out").to_dicts() == [row]
    with pytest.raises(ValueError, match="Rename the column"):
        Parquet(partition_by="a/b")


def test_a_partition_is_replaced_however_an_earlier_release_spelled_it(monkeypatch):
    def load(n):
        writer = Parquet(key=None, partition_by="a b")
        run(
            Items([(0, {"n": n, "a b": "\u3000"})]),
            as_pair,
            None,
            "out",
            writer=writer,
            overwrite="partitions",
        )

    with monkeypatch.context() as earlier:
        earlier.setattr("mapreduce.tasks.output.naming.folder_name", lambda *_: "a%20b=%E3%80%80")
        load(1)
    assert (Path("out/a%20b=%E3%80%80").is_dir(), rows("out")) == (True, [{"n": 1, "a b": "\u3000"}])
    load(2)
    assert rows("out") == [{"n": 2, "a b": "\u3000"}]


@pytest.mark.parametrize("mapper", [Mapper(), TableMapper()], ids=["rows", "tables"])
def test_like_input_leaves_a_partition_column_to_its_folder(mapper):
    table = [{"n": n, "day": date(2026, 3, n), "zip": f"1{n}"} for n in (1, 2)]
    run(Items(enumerate(table)), as_pair, None, "in", writer=Parquet(key=None, partition_by=["day", "zip"]))
    copy("in", mapper, like_input=True)
    pandas.testing.assert_frame_equal(pandas.read_parquet("out"), pandas.read_parquet("in"))
    assert rows("out") == table


def test_like_input_refuses_a_row_that_its_folder_contradicts():
    write("in/day=1/a.jsonl", '{"n": 1}\n')
    options = {"reader": JsonLines(), "writer": JsonLines(key=None, like_input=True)}
    message = failure("in", lambda key, row: [(key, row | {"day": 2})], None, "out", **options)
    assert "This row has 2 for 'day'" in message


@pytest.mark.parametrize("reader", [Lines(), Lines(record_start="GET")])
def test_like_input_gives_lines_back_unchanged(reader):
    write("in/a.log", text := "GET\tC:\\new\n\tat line 1\nGET é\\t\n")
    run("in", lambda _, line: [(line, None)], None, "out", reader=reader, writer=Text(like_input=True))
    assert Path("out/a.log").read_text() == text
