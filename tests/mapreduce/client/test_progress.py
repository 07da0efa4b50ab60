import subprocess
import sys
import time

from framework.views import JobView, StageView, Update
from mapreduce import Items, Mapper, MapReduce, Sorted, submit
from mapreduce.client.progress import Display
from tests.support.jobs import add, as_pair, run
from tests.support.programs import write


def test_only_the_stages_that_do_the_work_are_major_and_each_has_its_steps_name(work):
    first = MapReduce(write("in", "a\nb\n" * 9), lambda n, line: [(line, n)], add, split_size=20, name="one")
    job = submit(MapReduce(first, None, add, partitions=2, partitioner=Sorted(), name="two"), "inline")
    job.wait()
    major = [stage.title for stage in job.status().stages if not stage.is_minor]
    assert major == ["one: map", "one + two: reduce", "two: partition", "two: reduce"]


def test_each_input_of_a_join_has_a_title_of_its_own(work):
    first = MapReduce(Items([("a", 1)]), as_pair, name="one")
    job = submit(
        MapReduce({first: None, Items([("a", 2)]): as_pair}, reducer=add, name="join"), "inline", fuse=False
    )
    job.wait()
    major = [stage.title for stage in job.status().stages if not stage.is_minor]
    assert major == ["one: map", "join: map", "join: map 2", "join: reduce"]


def test_the_summary_shows_control_characters_from_the_data_as_escapes(work, capsys):
    class Counting(Mapper):
        def map(self, number, text):
            if number == 2:
                raise ValueError(text)
            self.context.count(text)

    run(Items(["a\nb", "\x1b[2J"]), Counting(), skip_bad_records=1)
    summary = capsys.readouterr().err
    assert "  a\\nb " in summary and "ValueError: \\x1b[2J" in summary and "\x1b" not in summary


def test_the_summary_names_a_key_that_held_the_job_up_and_otherwise_nothing(capsys, monkeypatch):
    def slow(key, values):
        time.sleep(0.3 if key == "the" else 0)

    pairs = Items([("the", 1)] * 900 + [(number, 1) for number in range(100)])
    run(pairs, as_pair, add)
    assert "Held up" not in capsys.readouterr().err

    monkeypatch.setattr("framework.tracker.slots.Slots.total", 2)
    for threshold in "MIN_S", "MIN_SHARE":
        monkeypatch.setattr(f"framework.tracker.holdups.{threshold}", 0)
    run(pairs, as_pair, slow)
    summary = capsys.readouterr().err.partition("succeeded")[2]
    assert "the key 'the' has 90 % of the stage's pairs.\nAdd a combiner" in summary


def test_a_cancelled_program_says_so_once(work):
    program = """
import time
from framework.views import JobView, StageView, Update
from mapreduce import Items, Mapper, MapReduce, Sorted, submit, MapReduce, submit
from mapreduce.client.progress import Display
job = submit(MapReduce(Items([1]), lambda key, value: time.sleep(600)), "local")
job.cancel()
job.wait()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("was cancelled")) == (1, 1)


def test_a_stage_that_stands_still_is_given_no_time_left(capsys, monkeypatch):
    monkeypatch.setattr("mapreduce.client.progress.LINE_EVERY_S", -1)
    display = Display()
    for done_bytes in 100, 500, 500:
        stage = StageView("reduce", 2, 1, 1, 1000, done_bytes)
        display.show(Update(JobView("j", "", "running", 0, stages=(stage,)), slots=1))
    *_, moving, still = capsys.readouterr().err.splitlines()
    assert moving.endswith(" s left") and still == "reduce: 1/2 tasks, 500 B of 1.0 kB"
