import datetime
import io
import pickle
import re
from dataclasses import dataclass
from decimal import Decimal
from textwrap import dedent

import pytest

from framework.errors import TaskError
from mapreduce import Items, JobFailed, MapReduce, Reducer, mapreduce
from mapreduce.formats import Csv, JsonLines, Parquet, Pickle, Text, Writer, parquet
from tests.support.programs import ROOT, parts, python, write
from tests.support.reading import read, values, written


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
        writer = globals()[name](compression="zstd")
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
    result = run([(key, {"n": n, "t": t}) for key, n, t in expected], globals()[name](), partitions=8)
    function = {"Csv": "read_csv", "JsonLines": "read_ndjson", "Parquet": "read_parquet"}[name]
    assert sorted(duckdb.sql(f"select * from {function}('out/part-*')").fetchall()) == expected
    options = {"lines": True} if name == "JsonLines" else {}
    tables = [getattr(pandas, function.replace("nd", ""))(path, **options) for path in result.files]
    assert sorted(pandas.concat(tables).itertuples(index=False, name=None)) == expected
    if name == "Parquet":
        assert sorted(pandas.read_parquet("out").itertuples(index=False, name=None)) == expected


def test_parquet_is_divided_by_row_group_and_reads_the_chosen_columns(pyarrow):
    from pyarrow.parquet import write_table

    write_table(
        pyarrow.table({"a": range(10), "b": list("abcdefghij")}), file := io.BytesIO(), row_group_size=3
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


def test_parquet_s_row_groups_follow_the_rows_alone(pyarrow, monkeypatch):
    from pyarrow.parquet import read_metadata

    monkeypatch.setattr(parquet, "GROUP_ROWS", 20)
    pairs = [(n, {"x": None if n < 3 else n / 2, "d": Decimal(n) / 4}) for n in range(400)]
    content = written(Parquet(), pairs, 7)
    assert content == written(Parquet(), pairs)
    assert read_metadata(io.BytesIO(content)).num_row_groups > 2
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
        [1] * 30 + [1.5],
        [object()],
    ],
)
def test_parquet_never_changes_a_value_to_fit_a_column(pyarrow, monkeypatch, cells):
    monkeypatch.setattr(parquet, "GROUP_ROWS", 20)
    for padding in ([], cells[:1]):  # so that the two meet in one conversion, and in two
        with pytest.raises(TaskError, match="types="):
            written(Parquet(), list(enumerate(padding + cells)))


@pytest.mark.parametrize(("cell", "kind"), [(datetime.datetime(2024, 3, 1, 12), "date32"), (5, "bool")])
def test_parquet_never_changes_a_value_to_fit_a_given_type(pyarrow, cell, kind):
    with pytest.raises(TaskError, match="does not fit"):
        written(Parquet(types={"value": kind}), [(1, cell)])


def test_parquet_sorts_sets_at_any_depth(pyarrow):
    cells = [{"tags": [{8, 0}, None, set()], "n": 1}, None, {"n": 2}]
    rows = values(Parquet(), written(Parquet(value="v"), list(enumerate(cells * 2))))
    expected = [{"tags": [[0, 8], None, []], "n": 1}, None, {"tags": None, "n": 2}]
    assert [row["v"] for row in rows] == expected * 2


def test_parquet_with_two_columns_of_one_name_loses_neither(pyarrow):
    from pyarrow.parquet import write_table

    write_table(pyarrow.table([[1], [2], [3]], names=["a", "a", "b"]), file := io.BytesIO())
    with pytest.raises(TaskError, match="two columns called 'a'"):
        read(Parquet(), file.getvalue())
    assert values(Parquet(columns=["b"]), file.getvalue()) == [{"b": 3}]


def test_parquet_parts_that_disagree_on_a_type_are_refused_until_it_is_given(work, pyarrow):
    pairs = [("a", 1), ("b", 1.5)]
    with pytest.raises(JobFailed, match=r"'value' is int64 in one part and double in another.*types="):
        run(pairs, Parquet(), partitioner=str)
    run(pairs, Parquet(types={"value": "double"}), partitioner=str)
    assert [repr(values(Parquet(), part)[0]["value"]) for part in parts("out").values()] == ["1.0", "1.5"]


class Ini(Writer):
    def write(self, pairs, stream):
        for key, value in pairs:
            stream.write(f"{key} = {value:d}\n".encode())


def test_a_writer_of_one_s_own_is_a_small_subclass(work):
    run([("a", 1), ("b", 2)], Ini())
    assert parts("out") == {"part-00000": b"a = 1\nb = 2\n"}


def test_the_manual_s_own_format_works_and_the_cache_sees_its_layout(work):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/formats.md").read_text(), re.DOTALL)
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
