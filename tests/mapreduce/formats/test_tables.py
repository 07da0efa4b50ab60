"""The table readers, against the row readers."""

import json
import math
from datetime import date, datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from framework.errors import TaskError
from mapreduce.formats import Csv, JsonLines, Lines, Parquet
from mapreduce.formats.arrow import Tables, TextTables
from tests.support.reading import read, sweep, values

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

TYPES = {"n": int, "x": float, "b": bool, "d": date}
few = settings(max_examples=75, deadline=None, derandomize=True, database=None)


def as_tables(reader, columns=None, most_bytes=1 << 20):
    return (Tables if isinstance(reader, Parquet) else TextTables)(reader, columns, most_bytes)


def table_rows(reader, content, *args, columns=None, **options):
    tables = values(as_tables(reader, columns), content, *args, **options)
    for table in tables:
        table.validate(full=True)
    return [row for table in tables for row in table.to_pylist()]


def outcome(read_rows):
    """As text, which tells 1 from 1.0 and 0.0 from -0.0."""
    skipped = []
    try:
        return repr(read_rows(skipped=skipped)), skipped
    except TaskError as error:
        return str(error)


def assert_as_rows(reader, content, split_size=None, columns=None, name="f"):
    def rows(**options):
        found = values(reader, content, name=name, **options)
        return [{column: row.get(column) for column in columns} for row in found] if columns else found

    def tables(**options):
        return table_rows(reader, content, split_size, columns=columns, name=name, **options)

    assert outcome(tables) == outcome(rows)


CELLS = {
    int: st.integers(-(2**64), 2**64).map(str) | st.sampled_from(["9223372036854775807", "-0", "007", "1_0"]),
    float: st.floats().map(repr)
    | st.from_regex(r"-?[0-9]{0,18}\.?[0-9]{0,9}(e-?[0-9]{0,3})?", fullmatch=True),
    bool: st.sampled_from(["true", "FALSE", "tRue", "0", "1", "2", "yes"]),
    date: st.dates().map(str)
    | st.from_regex(r"(0000|1900|2000|2023|2024)-[01][0-3]-[023][019]", fullmatch=True),
}


@pytest.mark.parametrize("kind", CELLS)
@few
@given(data=st.data())
def test_a_typed_cell_is_the_same_in_a_table_and_in_a_row(kind, data):
    cell = data.draw(CELLS[kind] | st.text(" -+.e1٣", max_size=4))
    assert_as_rows(Csv(types={"c": kind}), f"id,c\n1,\n2,{cell}\n")
    for text in (cell, json.dumps(cell)):
        assert_as_rows(JsonLines(types={"c": kind}), f'{{"c": null}}\n{{"c": {text}}}\n')


def test_typed_cells_have_their_values_and_empty_ones_are_none():
    content = "s,n,x,b,d\n007, -12 ,1e3,TRUE,2024-02-29\n,,,,1969-12-31\nz,3.0,-inf,0,\n"
    expected = [
        {"s": "007", "n": -12, "x": 1000.0, "b": True, "d": date(2024, 2, 29)},
        {"s": "", "n": None, "x": None, "b": None, "d": date(1969, 12, 31)},
        {"s": "z", "n": 3, "x": -math.inf, "b": False, "d": None},
    ]
    assert (
        repr(values(Csv(types=TYPES), content))
        == repr(table_rows(Csv(types=TYPES), content))
        == repr(expected)
    )


@pytest.mark.parametrize("read_rows", [values, table_rows])
@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        (int, "1.5"),
        (int, "1.000"),
        (int, str(2**63)),
        (float, '"1,5"'),
        (float, "1e999"),
        (date, "31/02/2024"),
    ],
)
def test_a_cell_that_does_not_fit_is_a_bad_record(read_rows, kind, cell):
    with pytest.raises(TaskError, match=r"(?s)f line 3: .*In the column 'c', .* is not"):
        read_rows(Csv(types={"c": kind}), f"id,c\n1,\n2,{cell}\n")


@pytest.mark.parametrize("read_rows", [values, table_rows])
def test_a_type_for_a_column_that_the_file_lacks_is_an_error(read_rows):
    with pytest.raises(TaskError, match=r"no column 'cent', only \['id', 'cents'\]"):
        read_rows(Csv(types={"cent": int}), "id,cents\n1,2\n")


@few
@given(st.lists(st.sampled_from([*',,,\n\n\r"" 17é😀;', "'=1+1", '"a\nb"', "s,n\n"]), max_size=14))
def test_any_csv_is_accepted_or_refused_as_it_is_for_rows(pieces):
    assert_as_rows(Csv(types={"n": int}), "s,n\nä,1\n" + "".join(pieces))


@pytest.mark.parametrize(
    "content",
    [
        's,n\n"x\n2,""y\n",1\n5" nail,2\r\n"é""😀",bad\nz,\n',
        "\ufeffs; n\n;\na; 1\n",
        b"s,n\n\xff,1\nb,2\n",
        "",
        "s,n\n",
    ],
)
def test_no_csv_table_depends_on_where_a_split_falls(content):
    for split_size in [None, *sweep(content)]:
        assert_as_rows(Csv(types={"n": int}), content, split_size, columns=["s"])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda items: st.lists(items, max_size=3) | st.dictionaries(st.text(max_size=2), items, max_size=3),
    max_leaves=5,
)


@settings(few, max_examples=200)
@given(
    st.text(max_size=20),
    JSON,
    st.booleans(),
    st.integers(0, 80),
    st.sampled_from(["", *'"\\,:{}[] \t0-.eu\0']),
)
@example("a", {"s": 1}, True, 80, "")
def test_any_json_is_accepted_or_refused_as_it_is_for_rows(text, other, only_ascii, at, damage):
    line = json.dumps({"other": other, "s": text, "n": 10}, ensure_ascii=only_ascii)
    for changed in (line, line[:at] + damage + line[at:], line[:at] + damage + line[at + 1 :]):
        rows = values(JsonLines(), changed, skipped=[])
        if not any("\\ud" in repr(row) for row in rows):  # which only a row can hold
            assert_as_rows(
                JsonLines(types={"s": str, "n": int}), f'{{"s": null}}\n{changed}\n', None, ["s", "n"]
            )


@pytest.mark.parametrize(
    "line", ['{"n": 1, "n": 2}', '{"\\u006e": 3}', "[1]", "", '{"n": 1} {"n": 2}', '{"n": 01}']
)
def test_unusual_json_lines_are_read_as_for_rows(line):
    assert_as_rows(JsonLines(types={"n": int}), f'{{"n": 5}}\n{line}\n{{}}\n')


def test_no_json_value_is_changed_or_dropped_silently():
    with pytest.raises(TaskError, match=r"(?s)line 2.*'id', 7 is not a string.*types="):
        table_rows(JsonLines(), '{"id": "7"}\n{"id": 7}\n', columns=["id"])
    with pytest.raises(TaskError, match="The field 'extra' is not in types="):
        table_rows(JsonLines(types={"id": int}), '{"id": 7, "extra": 1}\n')
    with pytest.raises(TaskError, match=r"(?s)line 1.*surrogate"):
        table_rows(JsonLines(), '{"id": "\\ud800"}\n', columns=["id"])


def test_json_columns_may_be_lists_and_objects():
    reader = JsonLines(types={"tags": list[str], "at": {"x": float}})
    content = '{"tags": ["a"], "at": {"x": 1}}\n{"tags": [1]}\n{}\n'
    rows = [{"tags": ["a"], "at": {"x": 1.0}}, {"tags": None, "at": None}]
    assert table_rows(reader, content, skipped=[]) == values(reader, content, skipped=[]) == rows


def test_partition_folders_are_columns_of_tables():
    name, types = "day=2026-03-01/shop=7/f", {"day": date, "n": int}
    assert_as_rows(Csv(types=types), "n\n1\n", name=name)
    assert_as_rows(JsonLines(types=types), '{"n": 1}\n{"shop": "own"}\n', None, ["n", "shop", "day"], name)
    assert_as_rows(Parquet(), parquet_of({"n": [1]}), name=name)


@pytest.mark.parametrize("reader", [Lines(), Lines(record_start="é")])
def test_lines_are_the_column_line(reader):
    content = "é\r\nb\r\n\r\né😀".encode() + b"\n\xc3\xa9\xff\n"
    for split_size in sweep(content):
        skipped = []
        rows = table_rows(reader, content, split_size, skipped=skipped)
        assert [row["line"] for row in rows] == values(reader, content, skipped=[])
        assert skipped == ['f line 5: "é\ufffd"']


def parquet_of(columns, **options):
    pq.write_table(pa.table(columns), stream := pa.BufferOutputStream(), **options)
    return stream.getvalue().to_pybytes()


def test_parquet_tables_have_the_chosen_columns_and_true_times():
    columns = {"n": [1, 2], "t": [datetime(9999, 12, 31), datetime(2020, 1, 1)], "s": ["a", None]}
    content = parquet_of(columns, row_group_size=1, use_deprecated_int96_timestamps=True)
    rows = table_rows(Parquet(), content, 100, columns=["t", "n"])
    assert rows == [{"t": time, "n": n} for n, time in enumerate(columns["t"], 1)]
    assert_as_rows(Parquet(), content[:-9])


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_tables_are_as_small_as_they_are_asked_to_be(kind):
    cell = "x" * 1000
    reader, content = {
        "csv": (Csv(), "s\n" + f"{cell}\n" * 2000),
        "json": (JsonLines(), f'{{"s": "{cell}"}}\n' * 2000),
        "parquet": (Parquet(), parquet_of({"s": [cell] * 2000})),  # stored once, in a dictionary
    }[kind]
    tables = [table for _, table in read(as_tables(reader, ["s"], 100_000), content)]
    assert sum(map(len, tables)) == 2000
    assert max(table.nbytes for table in tables) < 150_000
