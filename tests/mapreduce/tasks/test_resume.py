import os
import random
import re
import runpy
import signal
import stat
import subprocess
import sys
import tempfile
import time
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

from framework.home import task_cache as kept
from mapreduce import Items, JobFailed, Mapper, MapReduce, Reducer, Sorted, mapreduce
from mapreduce.formats import Text
from mapreduce.graph import Components, GraphJob
from tests.support.jobs import add, words, write_a_part_for_each_task
from tests.support.programs import command, parts, python, rows, until, write

HINT = "run again with resume=True"


@pytest.fixture(autouse=True)
def _input(work):
    for name, text in {"1": "a b\n", "2": "b c\n", "3": "c d\n"}.items():
        write(f"in/{name}", text)


def broken(*_):
    raise ValueError("a bug")


def resume(job, cluster="inline", **options):
    """The inline engine keeps its work only if it is asked to resume, so first runs use this too."""
    return mapreduce(job, cluster, resume=True, **options)


def fail(job):
    with pytest.raises(JobFailed) as caught:
        resume(job)
    return str(caught.value)


def reasons(result):
    """For each stage that ran a task."""
    return {rerun.stage: rerun.reason for rerun in result._reruns}


def runs(home):
    return list(home.glob("cache-*/*"))


MODULE = """
    def total(_, ones):
        return sum(ones) // 0

    def split(line):  # A mapper that calls a helper may be slow, so even small files are divided.
        return line.split()

    def words(_, line):
        return [(word, 1) for word in split(line) if word not in {"x", "y", "z"}]
"""
PROGRAM = """
from mapreduce import MapReduce, mapreduce
result = mapreduce(MapReduce("in", words, total, "out"))
print(result.stats["map_tasks_reused"], result.stats["map_tasks"])
"""


def test_mending_a_reducer_in_the_mappers_module_keeps_the_maps_with_any_number_of_slots(home):
    write("job.py", f"from logic import words, total\n{PROGRAM}"), write("logic.py", MODULE)
    failed = python("-B", "job.py", check=False, env={"PYTHONHASHSEED": "1", "MAPREDUCE_SLOTS": "2"})
    assert HINT in failed.stderr and not Path("out").exists()
    assert stat.S_IMODE(runs(home)[0].parent.stat().st_mode) == 0o700

    write("logic.py", MODULE.replace("return sum(ones) // 0", "import decimal\n\n        return sum(ones)"))
    done = python("job.py", env={"PYTHONHASHSEED": "2", "MAPREDUCE_SLOTS": "1", "MAPREDUCE_RESUME": "1"})

    assert done.stdout.split() == ["6", "6"] and "reduce (1 task): no earlier run had finished" in done.stderr
    assert dict(rows("out")) == {"a": "1", "b": "2", "c": "2", "d": "1"}
    assert runs(home) == [] and list(home.glob("scratch/*")) == []


WAITING = """
    import os, time
    from mapreduce import Items, MapReduce, mapreduce

    def slow(_, number):
        open(f"mapped-{number}", "a").write(".")
        while number == 3 and not os.path.exists("gate"):
            time.sleep(0.02)
        yield number, number * number

    mapreduce(MapReduce(Items(range(4)), slow, None, "out", split_size=1), slots=1)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_was_interrupted_or_killed_is_resumed(ending):
    with subprocess.Popen([sys.executable, write("job.py", WAITING)], stderr=subprocess.PIPE) as client:
        until(Path("mapped-3").exists)
        client.send_signal(ending)
        assert (HINT in client.stderr.read().decode()) == (ending == signal.SIGINT)
    write("gate", "")
    python("job.py", env={"MAPREDUCE_RESUME": "1"})
    assert [Path(f"mapped-{number}").read_text() for number in range(4)] == [".", ".", ".", ".."]
    assert rows("out") == [(str(number), str(number * number)) for number in range(4)]


def test_a_map_only_job_keeps_its_parts_and_skip_bad_records_may_be_added(engine):
    def parse(_, line):
        yield int(line.split()[0]), "seen"

    def job(folder, **options):
        return MapReduce("numbers", parse, None, folder, concurrency=1, **options)

    for number in range(5):  # Enough for each task to write a part of its own.
        write(f"numbers/{number}", f"{number} {'.' * (1 << 20)}\n" + "bad\n" * (number == 4))
    with pytest.raises(JobFailed, match=HINT):
        mapreduce(job("out", split_size="1.5MB"), engine, resume=engine == "inline")

    result = resume(job("out", split_size="1.5MB", skip_bad_records=1, memory="64MB"), engine)

    assert (result.stats["map_tasks_reused"], result.stats["map_tasks"]) == (4, 5)
    assert (result.stats["records_written"], result.stats["skipped_records"]) == (5, 1)
    assert rows("out") == [(str(number), "seen") for number in range(5)]


def test_skipped_records_of_reused_tasks_still_count():
    def job(reducer, limit):
        return MapReduce("in", lambda _, line: [(int(line), 1)], reducer, skip_bad_records=limit)

    write("in/4", "4\n")
    fail(job(broken, 3))
    assert "more than skip_bad_records=2" in fail(job(add, 2))


def test_every_step_is_resumed_through_a_graph_its_checkpoints_and_several_ends():
    def ends(last):
        edges = MapReduce("in", lambda _, line: [tuple(line.split())], partitioner=Sorted(), partitions=2)
        groups = GraphJob(edges, Components(), checkpoint_every=2)
        return [MapReduce(edges, None, None, "edges"), MapReduce(groups, lambda _, least: [(least, 1)], last)]

    fail(ends(broken))
    _, sizes = resume(ends(add))
    assert dict(sizes) == {"a": 4} and rows("edges") == [("a", "b"), ("b", "c"), ("c", "d")]
    assert sizes.stats["checkpoints"] > 0
    assert {stage.rpartition(" ")[2] for stage in reasons(sizes)} <= {"reduce", "write"}


class Scaled(Mapper):
    def map(self, _, line):
        factor = int(self.context.file("factor").read_text()) * int(os.environ["TEST_FACTOR"])
        return [(word, factor) for word in line.split()]


def rewrite_in_disguise(path):
    """Neither its size, its ends nor its time of modification show it."""
    before = os.stat(path)
    until(lambda: time.time_ns() - before.st_ctime_ns > 20_000_000)  # a tick of the file system's clock
    with open(path, "r+b") as file:
        file.seek(5001)
        file.write(b"e")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "reason", "pair"),
    [
        (lambda _: rewrite_in_disguise("in/1"), "its input has changed", ("e", 1)),
        (lambda _: write("factor", "2"), "the side file factor changed", ("d", 2)),
        (lambda patch: patch.setenv("TEST_FACTOR", "3"), "the variable TEST_FACTOR changed", ("d", 3)),
        (lambda _: write("site-packages/m.py", "N = 2"), "the file site-packages/m.py changed", ("d", 1)),
    ],
    ids=["input", "side file", "variable", "package"],
)
def test_what_has_changed_is_run_again_and_the_summary_says_why(change, reason, pair, monkeypatch, capsys):
    def job(reducer):
        return MapReduce("in", Scaled(), reducer, "out", files=["factor"], split_size="1MB")

    (write("factor", "1"), write("in/1", f"{' ' * 5000} a {' ' * 5000}\n"), write("site-packages/m.py", ""))
    monkeypatch.setenv("TEST_FACTOR", "1"), monkeypatch.syspath_prepend(os.path.abspath("site-packages"))
    sys.modules.pop("m", None), import_module("m")
    fail(job(broken))
    change(monkeypatch)
    resume(job(add))
    assert tuple(map(str, pair)) in rows("out")
    assert f"map (1 task): {reason}" in capsys.readouterr().err


class Loading(Mapper):
    """It names neither its word list, its module nor its variable in a way that planning could follow."""

    def setup_process(self):
        self.stop = Path("LISTS".lower(), "stop").read_text().split()

    def map(self, _, line):
        with open("calls", "a") as calls, tempfile.NamedTemporaryFile() as passing:
            calls.write(Path(passing.name).read_text() + ".")
        weight = runpy.run_path("plugin.py")["WEIGHT"] * int(os.environ[f"{__name__[:4].upper()}_WEIGHT"])
        return [(word, weight) for word in line.split() if word not in self.stop]


@pytest.mark.parametrize(
    ("change", "reason", "total"),
    [
        (lambda _: write("calls", ""), None, 5),
        (lambda _: write("lists/stop", "a b"), "the file lists/stop changed", 3),
        (lambda _: write("plugin.py", "WEIGHT = 10"), "the file plugin.py changed", 50),
        (lambda patch: patch.setenv("TEST_WEIGHT", "2"), "the variable TEST_WEIGHT changed", 10),
    ],
    ids=["nothing that it read", "data", "code", "variable"],
)
def test_what_the_code_finds_by_itself_counts(change, reason, total, monkeypatch):
    write("lists/stop", "a"), write("plugin.py", "WEIGHT = 1"), monkeypatch.setenv("TEST_WEIGHT", "1")
    fail(MapReduce("in", Loading(), broken))
    change(monkeypatch)
    result = resume(MapReduce("in", Loading(), add))
    assert (reasons(result).get("map"), sum(dict(result).values())) == (reason, total)


def test_a_task_process_sees_a_module_that_is_imported_by_a_computed_name(monkeypatch):
    def job(reducer, name="computed"):
        return MapReduce("in/1", lambda *_: [(1, import_module(name).N)], reducer)

    write("computed.py", "N = 1"), monkeypatch.syspath_prepend(".")
    with pytest.raises(JobFailed, match=HINT):
        mapreduce(job(broken), "local")
    write("computed.py", "N = 22")
    assert dict(resume(job(add), "local")) == {1: 22}


def lines_of(number):
    return "".join(f"w{(number * line) % 7} f{number}\n" for line in range(200 if number == 10 else 10))


def checked(_, line):
    word, file = line.split()
    return [(word, file)]


def listed(_, files):
    return list(files)


def grown():
    write("many/03", lines_of(3) * 10)


CHANGES = {
    "the bad file is removed": lambda: os.remove("many/39"),
    "an early file is removed too": lambda: (os.remove("many/39"), os.remove("many/00")),
    "a divided file is removed too": lambda: (os.remove("many/39"), os.remove("many/10")),
    "it is mended, and another grows": lambda: (write("many/39", lines_of(39)), grown()),
    "it is mended, and one is added": lambda: (write("many/39", lines_of(39)), write("many/0", lines_of(10))),
}
KINDS = {
    "reducer": {"reducer": listed, "partitions": 3},
    "sorted": {"reducer": listed, "partitions": 3, "partitioner": Sorted()},
    "no reducer": {},
}


def fail_on_the_last_of_40_files(job):
    for number in range(40):
        write(f"many/{number:02}", lines_of(number) if number < 39 else "bad\n")
    assert "many/39 line 1" in fail(job)


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.name != "_SUCCESS"}


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        *(("reducer", change) for change in CHANGES),
        ("sorted", "a divided file is removed too"),
        ("sorted", "it is mended, and one is added"),
        ("no reducer", "an early file is removed too"),
        ("no reducer", "it is mended, and another grows"),
    ],
)
def test_untouched_files_are_reused_when_others_have_changed(kind, change, home):
    def job(folder):
        return MapReduce("many", checked, output_folder=folder, **KINDS[kind])

    fail_on_the_last_of_40_files(job("out"))
    CHANGES[change]()
    stats = resume(job("out")).stats
    mapreduce(job("fresh"), "inline")

    assert files_in("out") == files_in("fresh")
    assert stats["map_tasks_reused"] >= 1
    assert stats["map_tasks"] - stats["map_tasks_reused"] <= 4
    assert not list(home.glob("divisions/*"))


def test_outputs_that_are_named_after_their_inputs_are_reused_when_a_file_is_removed():
    def job(folder):
        return MapReduce("many", checked, None, folder, writer=Text(like_input=True))

    fail_on_the_last_of_40_files(job("out"))
    CHANGES["an early file is removed too"]()
    assert resume(job("out")).stats["map_tasks_reused"] >= 3
    mapreduce(job("fresh"), "inline")
    assert files_in("out") == files_in("fresh")


def test_a_reused_part_takes_the_number_that_its_task_has_now(monkeypatch):
    write_a_part_for_each_task(monkeypatch)
    fail_on_the_last_of_40_files(MapReduce("many", checked, None, "out", split_size=300))
    CHANGES["it is mended, and one is added"]()
    assert resume(MapReduce("many", checked, None, "out", split_size=300)).stats["map_tasks_reused"] > 10
    mapreduce(MapReduce("many", checked, None, "fresh"), "inline")
    assert b"".join(parts("out").values()) == b"".join(parts("fresh").values())


@pytest.mark.parametrize("holds_generator", [False, True])
def test_a_task_that_has_moved_does_not_bring_the_random_numbers_of_its_old_place(holds_generator):
    def job():
        random.seed(1)
        generator = random.Random(1) if holds_generator else random
        return MapReduce("in", lambda _, line: [(generator.random(), checked(_, line))], split_size=4)

    write("in/3", "bad\n")
    with pytest.raises(JobFailed, match=HINT):
        mapreduce(job(), "local", slots=1)
    write("in/3", "c d\n"), write("in/0", "e f\n")
    assert list(resume(job(), "local")) == list(mapreduce(job(), "local"))


def test_a_task_that_has_moved_is_not_reused_if_its_number_chose_its_part():
    def job(folder):
        return MapReduce("in", checked, None, folder, split_size=4, partitions=3)

    write("in/3", "bad\n")
    fail(job("out"))
    os.remove("in/3"), write("in/0", "e f\n")
    resume(job("out")), mapreduce(job("fresh"), "inline")
    assert parts("out") == parts("fresh")


def test_a_new_split_size_counts_for_more_than_the_earlier_division():
    fail(MapReduce("in", words, broken, "out", split_size=4))
    assert resume(MapReduce("in", words, add, "out", split_size="1MB")).stats["map_tasks"] == 1


def test_changed_items_are_run_again():
    def job(items, reducer):
        return MapReduce(Items(items), words, reducer, "out")

    fail(job(["a"], broken))
    assert resume(job(["b"], add)).stats["tasks_reused"] == 0
    assert rows("out") == [("b", "1")]


def test_a_side_input_and_counters_are_part_of_a_tasks_input():
    class Count(Mapper):
        def map(self, _, line):
            self.context.count("lines", len(line))
            yield "kind", line[0]

    class Report(Mapper):
        def map(self, *_):
            yield (self.context.side("first")["kind"], self.context.counters["lines"]), 1

    def job(reducer):
        return MapReduce("in/1", Report(), reducer, side={"first": MapReduce("other", Count())})

    for text in ("a", "b", "bb"):
        write("other", text)
        fail(job(broken))
    write("other", "bbb")
    assert dict(resume(job(add))) == {("b", 3): 1}


def test_a_class_whose_objects_are_passed_on_counts_for_the_steps_that_get_them():
    def job(factor, last):
        class Box:
            def open(self):
                return factor

        boxes = MapReduce("in/1", lambda *_: [(1, Box())], lambda _, boxes: next(iter(boxes)).open())
        return MapReduce(boxes, None, last)

    with pytest.raises(JobFailed, match="a bug"):
        mapreduce(job(1, broken), "local")
    result = resume(job(2, add), "local")
    assert dict(result) == {1: 2}


def test_results_that_were_made_from_another_result_of_a_task_are_never_mixed_in(home):
    class Echo(Reducer):
        def reduce(self, key, values):
            if key == 1 and not os.path.exists("mended"):
                raise ValueError("a bug")
            return next(iter(values))

    def draw(*_):
        token = os.urandom(8)
        return [(key, token) for key in range(20)]

    job = MapReduce("in/1", draw, Echo(), partitions=8, split_size="1MB")
    fail(job)
    (run,) = runs(home)
    first, *reduces = sorted(
        kept.tasks_in(run), key=lambda task: -task.record.with_suffix(".blocks").stat().st_size
    )
    assert reduces
    first.remove(), write("mended", "")
    assert list(Counter(dict(resume(job)).values()).values()) == [20]


def test_another_seed_is_another_result():
    def job(reducer):
        return MapReduce("in/1", lambda *_: [(random.random(), 1)], reducer, split_size="1MB")

    results = []
    for seed in (1, 2):
        random.seed(1)
        fail(job(broken))
        random.seed(seed)
        results.append(resume(job(add)))
    assert [result.stats["tasks_reused"] for result in results] == [1, 0]
    assert dict(results[0]) != dict(results[1])


def test_work_is_only_reused_when_asked_and_any_success_frees_it(home):
    fail(MapReduce("in", words, broken, "out"))
    assert runs(home)
    assert "tasks_reused" not in mapreduce(MapReduce("in", words, add, "out"), "local").stats
    assert runs(home) == []


def test_no_more_tasks_are_kept_once_links_hold_too_much_of_the_freed_blocks(monkeypatch):
    def kept_tasks(output):
        step = MapReduce("in", words, add, partitions=1)
        for reducer in add, add, broken:
            step = MapReduce(step, None, reducer, output if reducer is broken else None, partitions=1)
        said = re.search(r"(\d+) finished task", fail(step))
        return int(said[1]) if said else 0

    with monkeypatch.context() as patch:
        patch.setattr("framework.executor.executor._linked_bytes", lambda path: 1 << 40)
        without_room = kept_tasks("one")
    assert without_room < kept_tasks("other")


def test_an_error_says_how_to_resume_only_if_something_was_kept(home, monkeypatch):
    assert HINT not in fail(MapReduce(Items([1]), broken))
    monkeypatch.setenv("MAPREDUCE_CACHE_SIZE", "0")
    assert HINT not in fail(MapReduce("in", words, broken))
    assert runs(home) == []
    monkeypatch.setenv("MAPREDUCE_CACHE_SIZE", "plenty")
    assert "MAPREDUCE_CACHE_SIZE must be" in fail(MapReduce("in", words, add))


def test_counting_lines_is_not_called_finished_work():
    write("long", "a\n" * 100)
    assert HINT not in fail(MapReduce("long", broken, split_size=50))
    for _ in ("run", "reused"):
        assert "\n4 finished tasks are kept" in fail(MapReduce("long", words, broken, split_size=50))


def test_work_is_kept_for_a_week(home):
    fail(MapReduce("in", words, broken))
    for path in home.glob("cache-*/**/*"):
        os.utime(path, (then := time.time() - kept.KEEP_S - 60, then))
    assert resume(MapReduce("in", words, add)).stats["tasks_reused"] == 0
    assert runs(home) == []


def test_a_cache_that_others_can_write_to_is_not_read(home):
    fail(MapReduce("in", words, broken))
    runs(home)[0].parent.chmod(0o777)
    assert resume(MapReduce("in", words, add)).stats["tasks_reused"] == 0


def test_cache_covers_the_steps_that_a_step_reads():
    def job():
        return MapReduce(MapReduce("in", words, add), lambda _, n: [(n, 1)], add, cache=True)

    first, second = (mapreduce(job(), "inline") for _ in range(2))
    assert dict(first) == dict(second) == {1: 2, 2: 2}
    assert second.stats["tasks_reused"] == second.stats["tasks"] - 1  # all but the commit


def test_clean_shows_and_frees_what_is_kept(home):
    from click.testing import CliRunner

    from mapreduce.cli.commands.clean import clean

    fail(MapReduce("in", words, broken, name="unfinished"))
    cached = mapreduce(MapReduce("in", words, cache=True, name="repeated"), "inline")
    _, *listed, _ = CliRunner().invoke(clean, ["-n"]).output.splitlines()
    assert {(line.split()[2], line.split()[-1]) for line in listed} == {
        ("resume", "unfinished"),
        ("cache", "repeated"),
    }
    assert "Nothing is kept here of job 12" in str(CliRunner().invoke(clean, ["12"]).exception)
    assert "of 1 run" in CliRunner().invoke(clean, [cached.id]).output and len(runs(home)) == 1
    assert "unfinished" in command("clean").stdout and runs(home) == []


def test_a_task_that_wrote_both_parts_and_pieces_of_a_divided_file_is_reused():
    def shout(_, line):
        yield line.upper() if line != "last" else broken(), None

    def job(**options):
        return MapReduce("in", shout, None, "out", writer=Text(like_input=True), split_size=9, **options)

    write("in/4", "piece one\npiece two\nlast\n")
    fail(job())
    result = resume(job(skip_bad_records=1))
    assert result.stats["map_tasks_reused"] == result.stats["map_tasks"] - 1
    assert [Path(f"out/{n}").read_text().split() for n in (1, 4)] == [
        ["A", "B"],
        ["PIECE", "ONE", "PIECE", "TWO"],
    ]
