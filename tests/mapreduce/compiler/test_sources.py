"""A job gives the same with `compile=False` as without, wherever its records come from."""

import re
from datetime import date
from operator import attrgetter, itemgetter
from random import Random
from typing import NamedTuple

import pytest

from mapreduce import Items, Mapper, MapReduce, Sorted
from mapreduce.formats import Csv, JsonLines, Lines, Parquet
from mapreduce.tasks.feeds import files
from tests.support import corners
from tests.support.both_ways import both_ways
from tests.support.evaluator import switch_checks_off
from tests.support.generated import row_of
from tests.support.jobs import collect
from tests.support.programs import write

every_tolerance = pytest.mark.parametrize("skip_bad_records", [0, 1000], ids=["strict", "skipping"])


@pytest.fixture(autouse=True)
def unchecked(work, monkeypatch):
    switch_checks_off(monkeypatch)


def step(*arguments, split_size="1MB", **options):
    """Return a step whose tasks have many records. A small file is otherwise cut into single ones."""
    return MapReduce(*arguments, split_size=split_size, **options)


def whole(key, value):
    yield key, value


def two_fields(_, row):
    yield str(row["a"]), (row.get("b"), "c" in row)


def two_fields_in_python(_, row):
    with memoryview(b""):  # The compiler refuses this, so the fields are only pruned.
        yield str(row["a"]), (row.get("b"), "c" in row)


def changes_its_row_and_falls_back(_, row):
    row["a"] = [row.pop("a"), len(row)]
    if len(str(row["a"])) % 3 == 0:
        "".format_map(globals())
    yield 0, row


every_mapper = pytest.mark.parametrize(
    "mapper", [whole, two_fields, two_fields_in_python, changes_its_row_and_falls_back]
)


def assert_ran(ways, mapper):
    assert ("compiled" in ways) == (mapper is not two_fields_in_python), ways
    assert mapper not in (whole, two_fields) or ways["compiled"]


class Words(Mapper):
    def map(self, number, line):
        self.context.count("characters", len(line))
        for word in line.split():
            yield word, (number, 12 // (len(word) - 11), self.context.path)
            self.context.count("words")


LINES = "\n".join([*corners.TEXTS, "a\r", "\rb\rc", "\ufeffd", "", "last"]).encode(errors="replace")


@every_tolerance
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (LINES, {}),
        (LINES, {"split_size": 100}),
        (LINES, {"reader": Lines(numbers=False)}),
        (LINES + b"\nfine elevenchars\nafter\n", {}),
        *(
            (b"a b\nc \xff\xc3 d\n\xed\xa0\x80\ne\xc3", {"errors": each})
            for each in ("strict", "replace", "surrogateescape")
        ),
        (b"a \xe9\x85\xa0b\n", {"encoding": "latin-1"}),
        ("a é\n😀\r\n".encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=["plain", "split", "unnumbered", "error", "invalid", "replaced", "escaped", "latin-1", "utf-16"],
)
def test_lines(data, options, skip_bad_records):
    write("in.txt", data)
    both_ways(lambda: step("in.txt", Words(), skip_bad_records=skip_bad_records, **options))


def test_lines_are_read_by_the_evaluator():
    write("in.txt", LINES)
    assert both_ways(lambda: step("in.txt", Words())).ways == {"compiled": len(LINES.splitlines())}


TYPES = {"a": int, "b": float, "c": bool, "d": date}
GOOD_CSV = (
    'a,b,c,d,e\n1,0.5,true,2020-02-29,x\n,,,,\n-0,-0.0,False,0001-01-01,"é,""\n"\r\n7,nan,1,9999-12-31,😀\0\n'
)


@every_mapper
@pytest.mark.parametrize("types", [None, TYPES], ids=["untyped", "typed"])
def test_csv(mapper, types):
    write("in/k=1/part.csv", GOOD_CSV.encode())
    assert_ran(both_ways(lambda: step("in", mapper, reader=Csv(types=types))).ways, mapper)


def test_csv_with_no_header():
    write("in.csv", GOOD_CSV.encode())
    assert both_ways(lambda: step("in.csv", whole, reader=Csv(header=False))).ways.keys() == {"compiled"}


@every_tolerance
@pytest.mark.parametrize("mapper", [two_fields, two_fields_in_python])
@pytest.mark.parametrize(
    "row",
    [
        b"x,1,1,,",
        b"1_0, 1 ,TRUE,,",
        b"9" * 30 + b",1e999,0,,",
        b"1,1,perhaps,,",
        b"1,1,1,2021-02-29,",
        b"1,1",
        b"1,1,1,2020-W01-1,",
        b"1,1,1,,\xff",
        b"1,1,1,,,,x",
        b'1,1,1,,"open',
        b"1,1,1,,'=1",
    ],
    ids=repr,
)
def test_an_unusual_csv_row(row, mapper, skip_bad_records):
    write("in.csv", GOOD_CSV.encode() + row + b"\n2,2,0,,\n")
    both_ways(lambda: step("in.csv", mapper, reader=Csv(types=TYPES), skip_bad_records=skip_bad_records))


def test_the_spellings_of_numbers_in_csv():
    for number, text in enumerate(corners.NUMERALS):  # One unusual cell leaves its whole batch to Python.
        write(f"in/{number}.csv", f'a,b\n"{text}",1\n'.encode())
        write(f"in/{number}-real.csv", f'a,b\n1,"{text}"\n'.encode())
    reader = Csv(types={"a": int, "b": float})
    assert both_ways(lambda: step("in", whole, reader=reader, skip_bad_records=1000)).ways["compiled"]


GOOD_JSON = (
    '{"a":1,"b":[0.5,{"c":null}],"z":"é\\n"}\n{"c":true, "a" : "\\u00e9","a":-0.0}\r\n{"\\u0061":1e2}\n'
)


@every_mapper
@pytest.mark.parametrize(("folder", "types"), [("in", None), ("in/k=1", None), ("in", {"z": str})])
def test_json_lines(mapper, folder, types):
    write(f"{folder}/part.jsonl", GOOD_JSON.encode())
    assert_ran(both_ways(lambda: step("in", mapper, reader=JsonLines(types=types))).ways, mapper)


@every_tolerance
@pytest.mark.parametrize("mapper", [whole, two_fields, two_fields_in_python])
@pytest.mark.parametrize("line", ["%s", '{"a":%s}', '{"a":1,"unread":%s}'])
def test_unusual_json(line, mapper, skip_bad_records):
    for number, text in enumerate([*corners.JSONS, '"\udcff"']):
        write(f"in/{number:03}.jsonl", f'{{"a":0}}\n{line % text}\n'.encode(errors="surrogatepass"))
    both_ways(lambda: step("in", mapper, reader=JsonLines(), skip_bad_records=skip_bad_records))


@every_mapper
@pytest.mark.parametrize(
    "kind",
    ["int64", "int32", "double", "bool", "string", "large_string", "uint64", "float", "date32", "binary"],
)
def test_parquet(mapper, kind):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    texts = [text for text in corners.TEXTS if not re.search("[\ud800-\udfff]", text)]
    cells = {
        "int64": [0, -1, 2**63 - 1, -(2**63)],
        "int32": [0, -1, 2**31 - 1, -(2**31)],
        "uint64": [0, 2**64 - 1, 1],
        "double": corners.FLOATS,
        "float": [0.1, -0.0, 1.0],
        "bool": [True, False, True] * 5,
        "date32": [date.min, date.max, date.min],
        "binary": [b"", b"\xff\0", b"a"],
    }.get(kind, texts)
    column = pyarrow.array([None, *cells, None], pyarrow.type_for_alias(kind))
    others = {
        "b": [[1, None]] * len(column),
        "z": [{"x": 1}] * len(column),
        "y": pyarrow.nulls(len(column), "string"),
    }
    parquet.write_table(pyarrow.table({"a": column, **others}), "in.parquet", row_group_size=11)
    assert_ran(both_ways(lambda: step("in.parquet", mapper, reader=Parquet())).ways, mapper)


def test_parquet_with_invalid_utf_8():
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    invalid = pyarrow.array([b"fine", b"\xff"]).view(pyarrow.string())
    parquet.write_table(pyarrow.table({"a": invalid}), "in.parquet")
    both_ways(lambda: step("in.parquet", two_fields, reader=Parquet()))


def with_zero_bytes(key, _):
    yield key, (key / 2, None, "x" * 40)


def test_floats_and_nones_reach_the_next_step():
    both_ways(lambda: step(step(Items(range(20)), with_zero_bytes), whole), fuse=False)


def rows(count):
    random = Random(1)
    made = [row_of(random) for _ in range(count)]
    return [row | {"a": row["any"], "b": row["f"]} for row in made]


@every_mapper
@pytest.mark.parametrize("fuse", [False, True], ids=["frames", "fused"])
def test_an_earlier_step(mapper, fuse):
    ran = both_ways(lambda: step(step(Items(rows(60)), whole), mapper), fuse=fuse)
    assert ran.ways["compiled"] > 20


def by_word(_, row):
    for word in row["strs"]:
        yield word, row["n"]
        yield (word, 1), [row["f"], row["s"], row["table"]]


def first_and_last(key, values):
    return len(values), values[0], values[-1], values.count(values[0])


def first_two(key, values):
    for value in values[:2]:
        yield key, value


def changes_its_values_and_falls_back(key, values):
    last = values.pop()
    if isinstance(last, list):
        last.append(key)
    return last, len(values)


@pytest.mark.parametrize("reducer", [collect, first_and_last, changes_its_values_and_falls_back])
@pytest.mark.parametrize(
    "options",
    [{}, {"combiner": first_two}, {"memory": 1, "partitions": 2}, {"sort_values": repr}, {"sort_key": repr}],
    ids=["plain", "combined", "spilled", "sorted values", "sorted keys"],
)
def test_groups(reducer, options):
    assert both_ways(lambda: step(Items(rows(40)), by_word, reducer, **options)).ways["compiled"] > 20


def twice(key, _):
    return [(key, 1), (key, 2)]


def fails_at_seven(key, values):
    yield key, 1 // (key - 7)


def bad_key_at_seven(key, values):
    yield ([] if key == 7 else key), 1


@pytest.mark.parametrize("role", ["reducer", "combiner"])
@pytest.mark.parametrize("function", [fails_at_seven, bad_key_at_seven])
def test_an_error_in_a_group_names_its_key(function, role):
    write("in.txt", "\n" * 9)
    options = {"reducer": collect, role: function, "partitioner": Sorted()}
    ran = both_ways(lambda: step("in.txt", twice, **options))
    assert "at key 7" in ran.seen[0] or (function, role) == (bad_key_at_seven, "reducer")


class CountsAroundABadKey(Mapper):
    def map(self, _, line):
        self.context.count("before")
        yield line, 1
        yield ([] if line == "bad" else line), 2
        self.context.count("after")


@every_tolerance
def test_a_record_with_a_bad_key(skip_bad_records):
    write("in.txt", "a\nbad\nb\n")
    both_ways(lambda: step("in.txt", CountsAroundABadKey(), collect, skip_bad_records=skip_bad_records))


def test_a_row_that_a_writer_refuses_is_traced_to_its_record():
    write("in.jsonl", '{"a": 1}\n{"a": 2}\n{"b": 3}\n')
    options = {"reader": JsonLines(), "writer": Csv()}
    assert "'b'" in both_ways(lambda: step("in.jsonl", whole, None, "out", **options)).seen[0]


def no_field(path, row):
    yield path, 1


def an_absent_field(path, row):
    yield path, row["absent"]


class KeepsItsRows(Mapper):
    def setup(self):
        self.readers = []

    def map(self, _, row):
        self.readers.append(lambda: row["a"])

    def teardown(self):
        return [(0, read()) for read in self.readers]


@pytest.mark.parametrize(
    "mapper", [no_field, an_absent_field, KeepsItsRows()], ids=["none", "absent", "kept"]
)
@pytest.mark.parametrize("reader", [Csv, JsonLines, Parquet])
def test_pruning_leaves_each_row(reader, mapper):
    if reader is Parquet:
        table = pytest.importorskip("pyarrow").table({"a": [1, 2, 3]})
        pytest.importorskip("pyarrow.parquet").write_table(table, "in")
    else:
        write("in", (GOOD_CSV if reader is Csv else GOOD_JSON).encode())
    both_ways(lambda: step("in", mapper, reader=reader()))


@every_tolerance
@pytest.mark.parametrize("start", [r"\d+", r"(\w)\1", "é|$"], ids=["in the core", "by re", "may be empty"])
@pytest.mark.parametrize("damage", [b"", b"\xff"], ids=["whole", "damaged"])
def test_records_of_several_lines(work, monkeypatch, start, damage, skip_bad_records):
    monkeypatch.setattr(files, "LARGE_CHUNK_BYTES", 300)
    generator = Random(1)
    starts, ends = ["11 a", "  b", "é", "", "2"], ["\n", "\n", "\r\n", "\r"]
    text = "".join(generator.choice(starts) + generator.choice(ends) for _ in range(600)).encode()
    (work / "log.txt").write_bytes(b"title\n" + text + damage + text)
    options = {"reader": Lines(record_start=start), "split_size": "2kB", "skip_bad_records": skip_bad_records}
    ran = both_ways(lambda: step("log.txt", whole, **options))
    assert ran.ways.get("compiled", 0) > 100 or (damage and not skip_bad_records)


class Visit(NamedTuple):
    page: str
    seconds: object


def visits(number, seconds):
    yield number % 3, Visit(f"p{number % 5}", seconds)


def last_pages(key, its_visits):
    return [visit._replace(seconds=0)._asdict() for visit in its_visits[-3:]], its_visits


@pytest.mark.parametrize(
    "by",
    [
        True,
        itemgetter(1),
        attrgetter("seconds"),
        lambda visit: (visit.seconds, -len(visit)),
        len,
        lambda v: 1 / v[1],
    ],
)
@pytest.mark.parametrize("odd", [2, 0, None, float("nan"), "text", [1]])
def test_sorted_values(by, odd):
    seconds = [5, 1.0, 3, 1, True, 2.5, 7, 1, 4, odd, 9, 1]
    ran = both_ways(lambda: step(Items(seconds), visits, last_pages, sort_values=by))
    assert odd != 2 or ran.ways == {"compiled": len(seconds) + 3}


class Share(Mapper):
    def map(self, key, value):
        self.context.count("all")
        yield key, value / (self.context.counters["all"] + self.context.counters["none"] + 1)


def test_the_totals_of_earlier_steps():
    ran = both_ways(lambda: MapReduce(step(Items([1, 2, 3]), Share()), Share()))
    assert ran.ways == {"compiled": 6}
