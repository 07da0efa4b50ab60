import datetime
import pickle
import re
from dataclasses import dataclass
from textwrap import dedent

import pytest

from mapreduce import Items, JobFailed, MapReduce, Reducer, formats, mapreduce
from mapreduce.formats import Csv, JsonLines, Pickle, Text, Writer
from tests.support.programs import ROOT, parts, python, write
from tests.support.reading import values, written


@dataclass
class Point:
    x: object


@pytest.fixture
def pyarrow():
    return pytest.importorskip("pyarrow", reason="needs the parquet extra")


def run(pairs, writer, **options):
    config = MapReduce(Items(pairs), lambda _, pair: [pair], Reducer(), "out", writer=writer, **options)
    return mapreduce(config, cluster="inline")


def test_json_lines_has_an_object_for_each_pair():
    pairs = [("é", 1), (("a", 1), {2, 1}), ("k", Point(datetime.date(2024, 3, 1)))]
    expected = '{"key":"é","value":1}\n{"key":["a",1],"value":[1,2]}\n{"key":"k","x":"2024-03-01"}\n'
    assert written(JsonLines(), pairs).decode() == written(JsonLines(), pairs, 1).decode() == expected
    assert written(JsonLines(key="k", value="v"), [(1, {"a": 2})]) == b'{"k":1,"v":{"a":2}}\n'


def test_a_subclass_of_timedelta_is_written_as_one():
    class Span(datetime.timedelta):
        pass

    assert written(Text(), [("a", Span(seconds=90))]) == b'a\t"PT90S"\n'


@pytest.mark.parametrize("value", [object(), [10**5000]], ids=["object", "long"])
def test_a_value_with_no_form_names_its_key_and_a_writer_that_keeps_it(work, value):
    for writer in (Text(), Csv(), JsonLines()):
        with pytest.raises(JobFailed, match=r"(?s)key 'b'.*Pickle"):
            run([("a", 1), ("b", value)], writer)


def test_pickle_keeps_any_type(work):
    cycle, shared = [], [1]
    cycle.append(cycle)
    kept = [Point({"a", "b"}), b"\xff", (shared, shared), cycle, lambda: 7]
    run(list(enumerate(kept)), Pickle(compression="zstd"))
    assert list(parts("out")) == ["part-00000.zst"]
    found = [value for _, value in mapreduce(MapReduce("out", reader=Pickle()), cluster="inline")]
    assert found[:3] == kept[:3]
    assert (found[2][0] is found[2][1], found[3][0] is found[3], found[4]()) == (True, True, 7)


def test_pickle_s_bytes_depend_neither_on_batches_nor_on_what_is_shared():
    text, row = "some text", [1, 2]
    shared = [(text, (text, row)), (text, row), (1, Point((text, text, {0, 8})))]
    apart = [
        (text, ("some text!"[:-1], [1, 2])),
        (text, [1, 2]),
        (1, Point((text, "some text!"[:-1], {8, 0}))),
    ]
    assert len({written(Pickle(), pairs, size) for pairs in (shared, apart) for size in (1, 2, 3)}) == 1


def test_a_pickle_file_that_is_cut_short_or_holds_something_else_is_an_error(work):
    for content in (written(Pickle(), [(1, 2), (3, 4)])[:-3], pickle.dumps({"ab": 1})):
        write("in.pickle", content)
        with pytest.raises(JobFailed, match=r"in\.pickle"):
            mapreduce(MapReduce("in.pickle", reader=Pickle()), cluster="inline")


@pytest.mark.parametrize("name", ["Csv", "JsonLines", "Parquet", "Pickle"])
def test_a_part_has_the_same_bytes_for_any_engine_split_size_and_memory(work, request, name):
    if name == "Parquet":
        request.getfixturevalue("pyarrow")
    write("in.txt", "".join(f"w{n % 97} {n}\n" for n in range(1500)))

    def row(_, line):
        word, number = line.split()
        return [(word, {"word": word, "n": int(number) / 2 if number > "9" else 1, "tags": set(word)})]

    def output(cluster, **options):
        writer = getattr(formats, name)(compression="zstd")
        mapreduce(MapReduce("in.txt", row, Reducer(), "out", writer=writer, **options), cluster=cluster)
        return parts("out")

    assert output("inline") == output("local", split_size=3000, memory="64KB")


@pytest.mark.parametrize("keys", ["", "a", "abcdef"])
@pytest.mark.parametrize("name", ["Csv", "JsonLines", "Parquet"])
def test_pandas_and_duckdb_read_the_tables_also_when_partitions_are_empty(work, pyarrow, name, keys):
    pandas, duckdb = (
        pytest.importorskip(module, reason="needs the dev extra") for module in ("pandas", "duckdb")
    )
    expected = [(key, 1.5, 'é, "x"\ny') for key in keys]
    result = run([(key, {"n": n, "t": t}) for key, n, t in expected], getattr(formats, name)(), partitions=8)
    function = {"Csv": "read_csv", "JsonLines": "read_ndjson", "Parquet": "read_parquet"}[name]
    assert sorted(duckdb.sql(f"select * from {function}('out/part-*')").fetchall()) == expected
    options = {"lines": True} if name == "JsonLines" else {}
    tables = [getattr(pandas, function.replace("nd", ""))(path, **options) for path in result.files]
    assert sorted(pandas.concat(tables).itertuples(index=False, name=None)) == expected
    if name == "Parquet":
        assert sorted(pandas.read_parquet("out").itertuples(index=False, name=None)) == expected


class Ini(Writer):
    def write(self, pairs, stream):
        for key, value in pairs:
            stream.write(f"{key} = {value:d}\n".encode())


def test_a_writer_of_one_s_own_is_a_small_subclass(work):
    run([("a", 1), ("b", 2)], Ini())
    assert parts("out") == {"part-00000": b"a = 1\nb = 2\n"}


def test_the_manual_s_own_format_works_and_the_cache_sees_its_layout(work):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/formats.md").read_text(), re.DOTALL)
    program = """
        from mapreduce import Items, MapReduce, mapreduce
        mapreduce(MapReduce(Items([0.5]), output_folder="out", writer=Readings(compression="gzip")))
        for READING in (READING, struct.Struct(">Id")):
            print(*dict(mapreduce(MapReduce("out", reader=Readings(), cache=True))))
    """
    write("job.py", next(block for block in blocks if "class Readings" in block) + dedent(program))
    assert python("job.py").stdout.split() == ["1", str(1 << 24)]


def test_an_error_in_one_s_own_writer_shows_its_frames_and_the_place(work):
    with pytest.raises(JobFailed) as failure:
        run([("a", 1), ("b", "x"), ("c", 3)], Ini())
    assert re.search(r"(?s)the writer.*stream\.write.*ValueError.*key 'b'", str(failure.value))
    assert str(failure.value).count('File "') == 1


def test_missing_values_are_null_and_a_model_is_an_object():
    pandas, pydantic, numpy = map(pytest.importorskip, ("pandas", "pydantic", "numpy"))

    class Page(pydantic.BaseModel):
        url: pydantic.HttpUrl
        on: datetime.date

    page, fields = (
        Page(url="http://a.example/", on="2024-03-01"),
        {"url": "http://a.example/", "on": "2024-03-01"},
    )
    cells = [pandas.NaT, pandas.NA, numpy.datetime64("NaT", "s"), [page], pandas.Timedelta(-1001), page]
    expected = [*({"value": cell} for cell in (None, None, None, [fields], "-PT0.000001001S")), fields]
    assert values(JsonLines(), written(JsonLines(key=None), list(enumerate(cells)))) == expected
    assert written(Csv(header=False), list(enumerate(cells[:2]))) == b"0,\n1,\n"


class Shouting(Csv):
    def write(self, pairs, stream):
        super().write(((key.upper(), value) for key, value in pairs), stream)


def test_a_subclass_of_a_writer_may_override_write(work):
    assert run([("a", "=1")], Shouting()).stats["escaped_cells"] == 1
    assert parts("out") == {"part-00000.csv": b"key,value\nA,'=1\n"}
    with pytest.raises(JobFailed, match=r"(?s)key 'B'.*Pickle"):
        run([("a", 1), ("b", object())], Shouting())
