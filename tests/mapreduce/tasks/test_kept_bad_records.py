"""`bad_records=` keeps what a job passes over, and a record that crashes or hangs is one like any other."""

import ctypes
import json
import os
import signal
import time
from datetime import date
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce import Items, JobFailed, Mapper, MapReduce, TableMapper
from mapreduce.formats import BadRecords, Csv
from mapreduce.graph import Components, GraphJob
from tests.support.programs import python, write
from tests.support.service import Ask, running_service

pytestmark = pytest.mark.usefixtures("work")
INLINE, LOCAL = {"cluster": "inline", "quiet": True}, {"cluster": "local", "quiet": True}


def entries(folder="failed"):
    return list(map(json.loads, Path(folder, "part-00000.jsonl").read_text().splitlines()))


def listed(ds, **options):
    return [record for _, record in mr.mapreduce(MapReduce(ds), **options)]


def test_bad_records_are_written_whole_and_as_they_were_read(engine):
    def share(_, row):
        row["n"] = int(row["n"])
        return [(row["n"], 6 // row["n"])]

    write("in.csv", "n,note\n1,a\n0,b\n2,c,d\n3,e\n")
    step = MapReduce("in.csv", share, lambda _, shares: sum(shares), reader=Csv(), bad_records="failed")
    assert dict(mr.mapreduce(step, engine, quiet=True)) == {1: 6, 3: 2}
    failed, unread = entries()
    assert failed == {
        "place": 'in.csv line 3: "0,b"',
        "path": "in.csv",
        "line": 3,
        "phase": "map",
        "error": "ZeroDivisionError: integer division or modulo by zero",
        "key": "in.csv",
        "record": {"n": "0", "note": "b"},
    }
    assert (unread["phase"], unread["line"], unread["record"]) == ("read", 4, "2,c,d")


def test_the_folder_gives_its_records_back_with_their_types():
    records = [(1, 2), date(2027, 1, 2), {"a": b"\xff", 1: {2}}, float("inf"), "\ud800", [1, "x"]]
    assert listed(mr.from_items(records).map(lambda _: 1 / 0, bad_records="failed"), **INLINE) == []
    assert listed(mr.read("failed", BadRecords()), **INLINE) == records
    assert "pickle" not in entries()[-1]


def test_a_job_that_fails_leaves_the_folder_as_it_was():
    def run(*numbers):
        ds = mr.from_items(numbers).map(lambda n: 1 // n, bad_records="failed", skip_bad_records=1)
        ds.write_text("out", **INLINE)

    run(0, 1)
    with pytest.raises(JobFailed, match="skip_bad_records=1"):
        run(1, 0, 0)
    assert [entry["line"] for entry in entries()] == [1]
    run(1)
    assert entries() == []


@pytest.mark.parametrize(
    "options", [{"split_size": "1MB"}, {"split_size": "1MB", "retries": 0, "in_flight": 2}]
)
def test_there_is_no_limit_unless_the_first_hundred_are_all_bad(options):
    def run(numbers, **more):
        return listed(
            mr.from_items(numbers).map(lambda n: 1 // n, bad_records="failed", **options | more), **INLINE
        )

    assert run([0] * 99 + [1] + [0] * 150) == [1]
    assert len(entries()) == 249
    with pytest.raises(JobFailed, match="The first 100 records are all bad"):
        run([0] * 100 + [1])
    with pytest.raises(JobFailed, match=r"records are bad|all bad"):
        run([0] * 120, split_size=200)


def test_batches_tables_reducers_and_steps_before_a_graph_keep_theirs_in_one_folder():
    pytest.importorskip("pyarrow")

    class Inverse(TableMapper):
        def map_table(self, table):
            [1 // n for n in table["n"].to_pylist()]
            return table

    keeping = {"bad_records": "failed"}
    ds = mr.from_items(range(6)).map_batches(lambda ns: [{"n": n} for n in ns if 1 / (n - 1)], **keeping)
    ds = mr.from_step(MapReduce(ds, Inverse(), **keeping)).group_by(1)
    edges = ds.map_groups(lambda n, _: [(n, n + 1 // (n - 2) * 0)], **keeping)
    assert len(list(mr.mapreduce(GraphJob(edges, Components(), checkpoint_every=1), **INLINE))) == 3
    found = [(entry["phase"], entry["key"], entry["record"]) for entry in entries()]
    assert found == [("map", 2, 1), ("map", None, {"n": 0}), ("reduce", 2, None)]


def test_a_resumed_job_keeps_the_bad_records_of_the_tasks_that_it_reuses():
    write("in/a", "0\n1\n")
    write("in/b", "exit\n")

    def inverse(_, line):
        return [(1 // int(line), None)] if line != "exit" else exit(3)

    step = MapReduce("in", inverse, None, "out", split_size=4, bad_records="failed")
    with pytest.raises(JobFailed):
        mr.mapreduce(step, slots=1, **LOCAL)
    write("in/b", "2\n")
    assert mr.mapreduce(step, resume=True, **LOCAL).stats["map_tasks_reused"] >= 1
    assert [entry["record"] for entry in entries()] == ["0"]


def fragile(word):
    if word == "segfault":
        ctypes.string_at(0)
    if word.startswith("kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    if word == "sleep":
        time.sleep(60)
    if word == "spin":
        sum(range(10**15))
    return word


def test_a_record_that_ends_its_process_is_named_by_its_line_and_a_reducers_by_its_key():
    write("in.txt", "a\nb\nsegfault\nc\n")
    with pytest.raises(
        JobFailed, match=r'at in.txt line 3: "segfault"\n(.*\n)?Its process was killed by SIGSEGV'
    ) as caught:
        mr.read_text("in.txt").map(fragile).count(**LOCAL)
    assert caught.value.line == 3
    with pytest.raises(JobFailed, match="in reduce, at key 'kill'\nIts process was killed by SIGKILL"):
        mr.mapreduce(MapReduce(Items(["a", "kill"]), lambda _, w: [(w, 1)], lambda w, _: fragile(w)), **LOCAL)


@pytest.mark.parametrize("kind", ["rows", "batches", "threads", "keys"])
def test_records_that_end_their_process_are_skipped_and_no_others(kind):
    words = ["a", "kill 1", "b", "kill 2", "kill 3", "c", "kill 4", "d"]
    ds, options = mr.from_items(words), {"split_size": "1MB", "bad_records": "failed"}
    if kind == "batches":
        ds = ds.map_batches(lambda batch: map(fragile, batch), 3, **options)
    elif kind == "keys":
        ds = ds.group_by(str).map_groups(lambda word, _: [fragile(word)], partitions=1, **options)
    else:
        ds = ds.map(fragile, in_flight=3 if kind == "threads" else None, **options)
    assert listed(ds, **LOCAL) == list("abcd")
    assert [entry["record"] or entry["key"] for entry in entries()] == [word for word in words if word[1:]]


def test_a_mapper_that_collects_loses_nothing_but_the_record_that_crashed():
    class Collecting(Mapper):
        def setup(self):
            self.words = []

        def map(self, _, word):
            self.context.count("words")
            self.words.append(fragile(word))

        def teardown(self):
            yield self.words[0], self.words

    step = MapReduce(Items(["a", "kill", "b"]), Collecting(), split_size="1MB", skip_bad_records=1)
    result = mr.mapreduce(step, **LOCAL)
    assert (list(result), result.counters) == ([("a", ["a", "b"])], {"words": 2})


def test_no_record_is_blamed_for_a_process_that_dies_of_what_came_before():
    class Leaking(Mapper):
        seen = 0

        def map(self, _, word):
            self.seen += 1
            fragile("kill" if self.seen == 3 else word)

    with pytest.raises(JobFailed, match="after 4 tries: its process was killed by SIGKILL"):
        mr.mapreduce(MapReduce(Items("abcd"), Leaking(), split_size="1MB", skip_bad_records=9), **LOCAL)


def test_a_record_that_hangs_is_bad_even_in_compiled_code(monkeypatch):
    write("in.txt", "a\nsleep\nspin\nb\n")
    ds = mr.read_text("in.txt")
    with pytest.raises(
        JobFailed, match=r"line 2(.|\n)*time.sleep\(60\)\nTimeoutError: .* record_timeout=0.2 s"
    ):
        listed(ds.map(fragile, record_timeout=0.2, split_size="1MB"), **INLINE)
    assert listed(ds.map(fragile, record_timeout=0.2, bad_records="failed"), **LOCAL) == ["a", "b"]
    assert [entry["line"] for entry in entries()] == [2, 3]


class Gpu:
    """Stands in for a CUDA context, which an index out of range spoils for good."""

    is_spoilt = False

    def __call__(self, indices):
        Gpu.is_spoilt |= max(indices) > 9
        if Gpu.is_spoilt:
            raise RuntimeError("CUDA error: device-side assert triggered")
        return indices


def test_after_an_error_that_spoils_the_gpu_only_its_own_record_is_bad():
    ds = mr.from_items([1, 2, 77, 3, 4, 5]).map_batches(Gpu, 4, split_size="1MB", bad_records="failed")
    assert listed(ds, **LOCAL) == [1, 2, 3, 4, 5]
    (entry,) = entries()
    assert (entry["record"], "device-side assert" in entry["error"]) == (77, True)


@pytest.mark.parametrize("skip_bad_records", [0, 1])
def test_a_batch_that_runs_out_of_memory_is_halved_from_then_on(skip_bad_records):
    def model(numbers):
        mr.context().count("records", len(numbers))
        if len(numbers) > 2:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        yield from numbers

    ds = mr.from_items(range(20)).map_batches(model, 8, split_size="1MB", skip_bad_records=skip_bad_records)
    result = mr.mapreduce(MapReduce(ds), **INLINE)
    assert [number for _, number in result] == list(range(20))
    assert (result.counters, result.stats["batches_halved"]) == ({"records": 20}, 2)


def test_a_wrapped_error_spoils_the_gpu_too():
    class Wrapping(Gpu):
        def __call__(self, indices):
            try:
                return super().__call__(indices)
            except RuntimeError as error:
                raise RuntimeError("inference failed") from error

    ds = mr.from_items([1, 77, 3, 4]).map_batches(Wrapping, 2, split_size="1MB", bad_records="failed")
    assert listed(ds, **LOCAL) == [1, 3, 4]


def test_an_error_is_kept_whole_but_for_the_environments_credentials():
    write(
        "job.py",
        """
        import os, mapreduce as mr
        def ask(number):
            raise ValueError(f'{{\\n  "url": "/?key={os.environ["MY_API_KEY"]}"\\n}}')
        mr.from_items([1]).map(ask, bad_records="failed").count()
        """,
    )
    python("job.py", env={"MY_API_KEY": "sk-0123456789"})
    assert entries()[0]["error"] == 'ValueError: { "url": "/?key=$MY_API_KEY" }'
    assert "sk-0123456789" not in Path("failed/_SUCCESS").read_text()


def test_a_program_reads_back_the_records_of_its_own_classes():
    write(
        "job.py",
        """
        import dataclasses, mapreduce as mr
        from mapreduce.formats import BadRecords
        @dataclasses.dataclass
        class Review:
            text: str
        mr.from_items([Review("a")]).map(lambda _: 1 / 0, bad_records="failed").count()
        assert list(mr.read("failed", BadRecords())) == [Review("a")]
        """,
    )
    python("job.py")


def test_a_job_whose_calls_all_fail_stops_early_and_a_resume_makes_them_again(monkeypatch):
    monkeypatch.setattr("mapreduce.planning.splits.TIMED_TASK_S", 0.001)
    with running_service() as service:
        for count, options in (1000, {}), (100, {"split_size": 100}):
            service.faults = {number: [500] for number in range(count)}
            ds = mr.from_items(range(count)).map(
                Ask(service.port), in_flight=1, bad_records="failed", **options
            )
            with pytest.raises(JobFailed, match=r"all (100 records are )?bad"):
                listed(ds, resume=True, **INLINE)
            assert len(service.requests) < 130
            service.requests.clear()
        assert len(listed(ds, resume=True, **INLINE)) == 100
