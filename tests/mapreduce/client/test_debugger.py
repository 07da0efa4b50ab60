"""pdb=."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from mapreduce import Items, JobFailed, Mapper, MapReduce, mapreduce, submit
from mapreduce.graph import GraphJob, VertexProgram
from tests.support.jobs import add, words
from tests.support.programs import until, write

pytestmark = pytest.mark.usefixtures("work")


def debugged(job, capsys):
    """What is said when there is no terminal, as under pytest."""
    with pytest.raises(JobFailed):
        mapreduce(job, "inline", pdb=True)
    return capsys.readouterr().err


def test_the_debugger_opens_on_a_terminal_in_the_users_last_frame():
    program = """
        import json
        from mapreduce import MapReduce, mapreduce

        def decode(text):
            return json.loads(text)

        def total(key, texts):
            return sum(map(decode, texts))

        mapreduce(MapReduce("in.txt", lambda _, line: [line.split()], total, "out"))
    """
    write("program.py", program)
    write("in.txt", "a 1\nb 2\nb two\n")
    terminal, other_end = pty.openpty()
    os.write(terminal, b"p text\nwhere\nup\np key, list(texts)\nquit\n")
    streams = {"stdin": other_end, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "program.py"], env=os.environ | {"MAPREDUCE_PDB": "1"}, **streams)
    os.close(terminal)
    os.close(other_end)
    assert done.returncode == 1
    session = done.stderr.partition("(Pdb) ")[2].rpartition("(Pdb) ")[0]
    assert session.startswith("'two'\n")
    assert "('b', ['2', 'two'])" in session
    assert all("program.py" in line for line in session.splitlines() if ".py" in line)
    assert not Path("out").exists()


def test_with_no_terminal_the_variables_are_shown_of_a_step_with_a_side_input(capsys):
    class Shares(Mapper):
        def map(self, word, count):
            rest = self.context.side("counts")["a"] - count
            yield word, count / rest

    counts = MapReduce(Items(["a b a"]), words, add)
    said = debugged(MapReduce(counts, Shares(), side={"counts": counts}), capsys)
    assert "The variables of map() were:" in said
    assert said.endswith("  word = 'a'\n  count = 2\n  rest = 0\n")


def test_a_superstep_after_a_checkpoint_can_be_debugged(capsys):
    class Edges:
        def __init__(self, vertex):
            self.vertex = vertex

        def __repr__(self):  # so that the debugger is the first to read them
            return repr(list(self.vertex.edges))

    class Countdown(VertexProgram):
        def compute(self, vertex, messages):
            edges = Edges(vertex)  # noqa: F841
            left = min(messages, default=4)
            vertex.send(vertex.id, left - 1)
            vertex.value = 1 / left

    said = debugged(GraphJob(Items(["a b"]), Countdown(), checkpoint_every=2), capsys)
    assert "  edges = ['b']\n  left = 0\n" in said


def test_values_on_disk_can_still_be_read(capsys):
    class Summed:
        def __init__(self, values):
            self.values = values

        def __repr__(self):
            return f"{type(self.values).__name__} of {sum(self.values)}"

    def fail(_, values):
        summed = Summed(values)
        raise ValueError(type(summed))

    job = MapReduce(Items(range(30_000)), lambda _, number: [(None, number)], fail, memory=1)
    assert f"summed = PagedValues of {sum(range(30_000))}\n" in debugged(job, capsys)


def test_a_failure_outside_the_users_code_has_nothing_to_debug(capsys):
    write("in.txt", b"caf\xe9\n")
    assert "There is nothing to debug" in debugged(MapReduce("in.txt", words), capsys)


def test_a_task_that_does_not_fail_again_says_so_and_writes_nothing(capsys):
    def once(key, value):
        if not os.path.exists("seen"):
            write("seen", "")
            raise ValueError

    assert "It did not fail here." in debugged(MapReduce(Items([1]), once, None, "out"), capsys)
    assert not Path("out").exists()


def test_a_submitted_job_opens_the_debugger_once_when_it_is_waited_for(capsys):
    job = submit(MapReduce(Items([0]), lambda _, zero: [(1 / zero, 1)]), "inline", pdb=True)
    until(lambda: job.status() == "failed")
    assert "zero = 0" not in capsys.readouterr().err
    for _ in range(2):
        with pytest.raises(JobFailed, match="ZeroDivisionError"):
            job.wait()
    assert capsys.readouterr().err.count("zero = 0") == 1
