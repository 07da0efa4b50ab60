"""What JobFailed carries besides its message."""

import json
import pickle
import threading

import pytest

from framework.home.folders import Home
from mapreduce import BatchMapper, Items, JobFailed, Mapper, MapReduce, TableMapper, get_job, mapreduce
from mapreduce.client import history, job
from mapreduce.formats import Csv, JsonLines, Parquet, Reader
from mapreduce.graph import GraphJob, VertexProgram
from tests.support.programs import write

pytestmark = pytest.mark.usefixtures("work")


def failed(step, cluster="inline"):
    with pytest.raises(JobFailed) as caught:
        mapreduce(step, cluster)
    return caught.value


def place_of(error):
    return error.path, error.line, error.record


def raising(make):
    def map_(key, value):
        raise make()

    return MapReduce(Items([0]), map_)


def numbers(_, text):
    return [(int(text), 1)]


class Batched(BatchMapper):
    def map_batch(self, _, texts):
        return [(int(text), 1) for text in texts]


class Tabled(TableMapper):
    def map_table(self, table):
        return table.set_column(0, "n", table[0].cast("int64"))


@pytest.mark.parametrize("mapper", [numbers, Batched(), Tabled()], ids=["map", "batch", "table"])
def test_a_failure_has_its_path_line_record_and_exception(mapper):
    if isinstance(mapper, Tabled):
        pytest.importorskip("pyarrow")
    write("in/a.txt", "1\n" * 500 + "x" * 300 + "\n2\n")
    error = failed(MapReduce("in", mapper, split_size=300))
    assert place_of(error) == ("in/a.txt", 501, "x" * 300)
    assert isinstance(error.original, ValueError)
    assert error.__cause__ is error.original
    assert error.original.__traceback__ is None
    assert place_of(pickle.loads(pickle.dumps(error))) == place_of(error)


def test_a_record_is_its_text_in_the_file_or_else_the_mappers_value():
    class Parsing(Mapper):
        map = staticmethod(numbers)

        def parse(self, lines):
            return ((first, [first, second]) for first, second in zip(lines, lines, strict=True))

    class Documents(Reader):
        def read(self, stream, path):
            return enumerate(json.load(stream))

    write("a.csv", "n\n7\n")
    write("a.json", '["1", {"n": 2}]')
    assert place_of(failed(MapReduce("a.csv", numbers, reader=Csv()))) == ("a.csv", 2, "7")
    assert place_of(failed(MapReduce("a.csv", Parsing()))) == ("a.csv", 2, ["n", "7"])
    assert place_of(failed(MapReduce("a.json", numbers, reader=Documents()))) == ("a.json", None, {"n": 2})
    assert place_of(failed(MapReduce(Items(["1", {2}]), numbers))) == (None, 2, {2})
    error = failed(MapReduce(MapReduce(Items(["1", {2}])), numbers))
    assert (error.key, *place_of(error)) == (2, None, None, {2})


def test_a_parquet_record_is_its_row():
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.table({"n": ["1", "2", "x"]}), "a.parquet", row_group_size=2)
    for mapper in (lambda _, row: numbers(_, row["n"]), Tabled()):
        assert place_of(failed(MapReduce("a.parquet", mapper, reader=Parquet()))) == (
            "a.parquet",
            3,
            {"n": "x"},
        )


def test_a_record_that_the_reader_rejects_has_no_exception():
    write("a.jsonl", "1\n{oops\n")
    error = failed(MapReduce("a.jsonl", reader=JsonLines()))
    assert (*place_of(error), error.original) == ("a.jsonl", 2, "{oops", None)


def test_a_reducers_or_a_vertexs_failure_has_its_key():
    class Dividing(VertexProgram):
        def compute(self, vertex, messages):
            vertex.value = 1 / int(vertex.id)
            vertex.vote_to_halt()

    error = failed(MapReduce(Items([1, 0]), lambda _, n: [((n, "k"), n)], lambda _, ns: 1 / sum(ns)))
    assert (error.key, error.path, type(error.original)) == ((0, "k"), None, ZeroDivisionError)
    assert failed(GraphJob(Items(["1 0"]), Dividing())).key == "0"


class Quota(LookupError):
    def __init__(self, user, *, limit):
        super().__init__(f"{user} is over {limit}")
        self.user, self.lock = user, threading.Lock()


class Prefixed(Exception):
    def __init__(self, text):
        super().__init__(f"bad {text}")


def test_an_exception_that_pickle_would_break_or_garble_comes_back_as_it_was():
    original = failed(raising(lambda: Quota("ann", limit=3))).original
    assert (type(original), str(original), vars(original)) == (Quota, "ann is over 3", {"user": "ann"})
    assert str(failed(raising(lambda: Prefixed("row"))).original) == "bad row"


class OnlyOnWorkers(OSError):
    def __reduce__(self):
        return only_on_workers, ()


def only_on_workers():
    import sys

    if hasattr(sys, "is_the_submitter"):
        raise ImportError("the submitter lacks a package")
    return OnlyOnWorkers("refused")


def test_an_exception_that_cannot_travel_becomes_its_nearest_built_in_class(monkeypatch):
    original = failed(raising(lambda: LookupError(threading.Lock()))).original
    assert type(original) is LookupError
    assert "lock object" in str(original)
    monkeypatch.setattr("sys.is_the_submitter", True, raising=False)
    original = failed(raising(lambda: OnlyOnWorkers("refused")), "local").original
    assert (type(original), str(original)) == (OSError, "OnlyOnWorkers: refused")


def test_a_huge_record_or_exception_is_cut():
    def refuse(_, line):
        raise ValueError(line)

    write("in.txt", "x" * 3_000_000)
    error = failed(MapReduce("in.txt", refuse))
    assert error.record == str(error.original) == "x" * 10_000 + "..."


def test_the_history_keeps_the_place_and_no_object():
    write("in.txt", "1\nx\n")
    failed(MapReduce("in.txt", numbers))
    (ended,) = history.recall_all()
    assert b"builtins" not in next(Home().path.glob("history/*")).read_bytes()
    job._jobs.clear()
    with pytest.raises(JobFailed) as caught:
        get_job(ended.view.id).wait()
    assert (*place_of(caught.value), caught.value.original) == ("in.txt", 2, None, None)


def test_a_cluster_passes_the_exception_on_and_does_not_store_it(shared_cluster):
    def tagged():
        error = ValueError("plain")
        error.tag = "tag" * 9
        return error

    assert failed(raising(tagged), shared_cluster.token).original.tag == "tag" * 9
    stored = b"".join(path.read_bytes() for path in shared_cluster.home.rglob("journal*") if path.is_file())
    assert b"ValueError: plain" in stored
    assert b"ValueError\x94" not in stored  # as a pickle would name it
