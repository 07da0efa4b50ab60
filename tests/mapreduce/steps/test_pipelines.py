"""Several ends, output from any step, side inputs and names."""

from itertools import count
from pathlib import Path

import pytest

from framework.errors import BlockLost
from mapreduce import Items, JobFailed, Mapper, MapReduce, Reducer, Sorted, get_job, mapreduce, submit
from mapreduce.context import task_of
from mapreduce.formats import JsonLines, Parquet
from mapreduce.reducers import Sum
from mapreduce.storage.folder import Folder
from tests.support.jobs import add, as_pair, failure, run, words
from tests.support.programs import rows, write

TEXT = "a b a\nc a b\n"


class Counted(Mapper):
    def map(self, key, line):
        self.context.count("lines")
        return words(key, line)


def keep_if(wanted):
    return lambda word, n: [(word, n)] if (n > 1) == wanted else []


def two_ends(second=None):
    counts = MapReduce(write("in", TEXT), Counted(), add)
    return [
        MapReduce(counts, keep_if(True), None, "often"),
        MapReduce(counts, second or keep_if(False), None, "once"),
    ]


def content(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("part-*")}


def test_one_job_has_several_ends_and_their_shared_step_runs_once(work, engine, capfd):
    often, once = two_ends()
    results = mapreduce([often, often.input, once], cluster=engine)
    assert (rows("often"), rows("once")) == ([("a", "3"), ("b", "2")], [("c", "1")])
    assert dict(results[1]) == {"a": 3, "b": 2, "c": 1}
    assert [result.stats["records_written"] for result in results] == [2, 3, 1]
    assert [result.counters for result in results] == [{"lines": 2}] * 3
    summary = capfd.readouterr().err
    assert "2 records in often" in summary and "1 record in once" in summary


def test_a_list_of_one_gives_a_list_also_from_the_history(work):
    job = submit([MapReduce(write("in", TEXT), words, add, "out")], cluster="inline")
    files, job_id = [result.files for result in job.wait()], job.id
    del job
    assert [result.files for result in get_job(job_id).wait()] == files == [[str(work / "out/part-00000")]]


def test_no_end_is_committed_unless_all_the_work_is_done(work):
    with pytest.raises(JobFailed, match=r"Nothing was written to often\. Nothing was written to once"):
        mapreduce(two_ends(lambda *_: 1 / 0), cluster="inline")
    assert [path.name for path in work.iterdir()] == ["in"]


def test_a_fault_between_two_commits_says_which_folder_is_complete(work, monkeypatch):
    def commit(self, *arguments, real=Folder.commit):
        return real(self, *arguments) if self.name == "often" else 1 / 0

    monkeypatch.setattr(Folder, "commit", commit)
    with pytest.raises(
        JobFailed, match=r"often holds this job's output, and is complete\. Nothing was written to once"
    ):
        mapreduce(two_ends(), cluster="inline")


@pytest.mark.parametrize("is_table", [False, True], ids=["text", "table"])
def test_a_task_that_is_run_again_between_two_commits_spoils_neither_output(work, monkeypatch, is_table):
    class Counting(Reducer):
        def reduce(self, word, ones):
            self.context.count("words")
            return sum(ones)

    def commit(self, commit, task, real=Folder.commit):
        if self.name == "second" and not lost:
            lost.extend(source.attempt for source in task.sources["reduce"])
            raise BlockLost("its worker died", tuple(lost))
        return real(self, commit, task)

    if is_table:
        pytest.importorskip("pyarrow")
    lost, writer = [], Parquet() if is_table else None
    monkeypatch.setenv("MAPREDUCE_CACHE_SIZE", "0")
    monkeypatch.setattr(Folder, "commit", commit)
    first = MapReduce(write("in", TEXT), words, Counting(), "first", writer=writer)
    results = mapreduce([first, MapReduce("in", words, add, "second")], cluster="inline")
    assert lost and rows("second") == [("a", "3"), ("b", "2"), ("c", "1")]
    assert [(each.counters, each.stats["records_written"]) for each in results] == [({"words": 3}, 3)] * 2


def test_a_file_that_several_steps_read_is_one_file(work, capfd):
    write("in/a", TEXT), write("in/b", TEXT), write("in/.hidden", "")
    result, *_ = mapreduce([MapReduce("in"), MapReduce("in"), MapReduce("in/a")], cluster="inline")
    assert (result.stats["input_files"], result.stats["skipped_files"]) == (2, 1)
    assert "60 B in 5 reads of 2 files" in capfd.readouterr().err


@pytest.mark.parametrize("second", ["out", "./out/", "out/inner", "link"])
def test_two_outputs_may_not_overlap(work, second):
    (work / "link").symlink_to("out")
    with pytest.raises(JobFailed, match="overlaps out, which the job also writes"):
        mapreduce([MapReduce(Items([1]), None, None, folder) for folder in ("out", second)], cluster="inline")
    assert not (work / "out").exists()


def test_an_output_may_not_be_the_input_of_another_end(work):
    write("data/in", TEXT)
    with pytest.raises(JobFailed, match="overlaps the input"):
        mapreduce([MapReduce(Items([1]), None, None, "data/out"), MapReduce("data")], cluster="inline")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"partitions": 3, "split_size": 5},
        {"reducer": add, "partitions": 3},
        {"reducer": Sum(), "writer": JsonLines()},
        {"partitioner": Sorted(), "partitions": 2},
        {
            "reducer": lambda word, ones: ((len(ones), word) for _ in "1"),
            "partitioner": str.upper,
            "partitions": 2,
        },
    ],
    ids=["map", "map in parts", "reduce", "table", "sorted", "named"],
)
def test_a_step_that_others_read_writes_what_it_would_alone(work, options):
    run(write("in", TEXT), words, output_folder="alone", **options)
    pairs = list(run(MapReduce("in", Counted(), **options | {"writer": None})))
    result = run(MapReduce("in", Counted(), output_folder="middle", **options))
    assert content("middle") == content("alone") and any(content("alone").values())
    assert (list(result), result.counters) == (pairs, {"lines": 2})


class Shares(Mapper):
    def map(self, key, line):
        return [(word, 1 / self.context.side("totals")[word]) for word in line.split()]


class Check(Reducer):
    def reduce(self, word, shares):
        return f"{sum(shares):.1f} of {self.context.side('totals')[word]}"


def test_a_side_input_is_a_dict_in_mappers_and_reducers(work, engine):
    side = {"totals": MapReduce(write("in", TEXT), words, add, partitions=2)}
    result = run("in", Shares(), Check(), side=side, cluster=engine)
    assert dict(result) == {"a": "1.0 of 3", "b": "1.0 of 2", "c": "1.0 of 1"}


def test_a_step_may_be_both_the_input_and_a_side_input_of_another(work):
    class Share(Mapper):
        def map(self, word, n):
            yield word, f"{n} of {sum(self.context.side('all').values())}"

    counts = MapReduce(write("in", TEXT), Counted(), add, partitions=4)
    result = run(counts, Share(), side={"all": counts, "again": counts})
    assert (dict(result), result.counters) == ({"a": "3 of 6", "b": "2 of 6", "c": "1 of 6"}, {"lines": 2})


def test_a_side_input_that_setup_process_has_loaded_follows_a_step_that_is_run_again():
    class Early(Mapper):
        def setup_process(self):
            self.token = self.context.side("drawn")["token"]

        def map(self, key, _):
            if not lost:
                lost.extend(source.attempt for source in task_of(self.context).sources["map"])
                raise BlockLost("its worker died", tuple(lost))
            yield key, self.token

    lost, tokens = [], count()
    drawn = MapReduce(Items([0]), lambda *_: [("token", next(tokens))])
    assert list(run(Items([0]), Early(), side={"drawn": drawn}, cluster="inline")) == [(1, 1)]


@pytest.mark.parametrize("value", [1, ("a", (2,)), [1], ("a", [2])])
def test_what_a_task_does_to_a_side_input_stays_in_that_task(value):
    class Spoiling(Mapper):
        def map(self, key, _):
            side = self.context.side("s")
            seen, held = repr(side), side.pop("k")
            if isinstance(last := held[-1] if isinstance(held, tuple) else held, list):
                last.clear()
            return [(key, seen)]

    result = run(
        Items(range(3)), Spoiling(), side={"s": MapReduce(Items([("k", value)]), as_pair)}, split_size=1
    )
    assert list(dict(result).values()) == [repr({"k": value})] * 3


@pytest.mark.parametrize(
    ("name", "pairs", "message"),
    [
        ("totals", [("a", 1), ("a", 2)], "the key 'a', more than once"),
        ("totals", [(["a"], 1)], "the key ['a'], which a dict cannot hold"),
        ("other", [], "no side input is called 'totals'. The step has ['other']"),
    ],
)
def test_a_side_input_that_cannot_be_used_is_no_bad_record(name, pairs, message):
    side = {name: MapReduce(Items(pairs), as_pair)}
    assert message in failure(Items(["a"]), Shares(), side=side, skip_bad_records=9)


def test_steps_go_by_their_names_or_classes(capfd):
    job = submit(MapReduce(MapReduce(Items(["a"]), Counted(), Sum()), name="copy"), cluster="inline")
    job.wait()
    assert {stage.step for stage in job.status().stages} == {
        "Counted, Sum",
        "Counted, Sum + copy",
        "copy",
        "",
    }
    assert "Counted, Sum + copy: reduce: 1/1 tasks" in capfd.readouterr().err


@pytest.mark.parametrize("options", [{"name": "a\x1b[2J"}, {"side": {"a": "file"}}, {"side": [1]}])
def test_a_bad_name_or_side_is_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        MapReduce("in", **options)


@pytest.mark.parametrize("job", [[], [MapReduce("in"), "out"]])
def test_a_list_must_hold_steps(job):
    with pytest.raises(TypeError, match="or a list of them"):
        mapreduce(job)


def test_steps_that_read_one_another_are_refused():
    first = MapReduce(Items([1]), name="first")
    first.side = {"later": (later := MapReduce(first))}
    with pytest.raises(JobFailed, match='"first" reads its own result'):
        mapreduce(later, cluster="inline")
