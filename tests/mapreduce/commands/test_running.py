"""One run of a command, whether it prints to a pipe or to a file."""

import time

import pytest

from framework.errors import TaskError, WorkerFault
from mapreduce.commands.exits import Judge
from mapreduce.commands.running import Run


@pytest.fixture(params=["pipe", "file"])
def through(request, tmp_path):
    """Returns what a command prints, given these chunks."""

    def run(command, chunks, **options):
        stdout = tmp_path / "stdout" if request.param == "file" else None
        with Run(command, Judge(command, "map, at a.txt"), tmp_path, stdout=stdout, **options) as running:
            if not stdout:
                return b"".join(running.pipe(chunks))
            running.check(running.feed(chunks))
        return stdout.read_bytes()

    return run


def test_more_than_the_pipes_hold_goes_in_and_comes_out(through):
    data = b"a\xff\0\n" * 1_000_000
    assert through("cat", [data, b"", data]) == data * 2


def test_no_more_input_is_made_once_the_command_has_stopped_reading(through):
    endless = iter(lambda: b"a\n" * 1000, None)
    assert through("head -1", endless) == b"a\n"


def test_the_command_is_killed_if_its_input_cannot_be_made(through):
    def chunks():
        yield b"a\n"
        raise BrokenPipeError("not the command's")

    started_at = time.monotonic()
    with pytest.raises(BrokenPipeError, match="not the command's"):
        through("exec sleep 60", chunks())
    assert time.monotonic() - started_at < 30


def test_an_error_has_only_the_end_of_a_long_stderr(through):
    with pytest.raises(TaskError, match=r"(?s)in map, at a\.txt: .* status 3\..*\n100000$") as raised:
        through("seq 100000 >&2; exit 3", [])
    assert len(str(raised.value)) < 4200


def test_a_worker_without_bash_is_at_fault(through, tmp_path):
    with pytest.raises(WorkerFault, match=r"in map, at a\.txt: cannot run bash"):
        through("cat", [], environment={"PATH": str(tmp_path)})


def test_half_a_line_from_a_command_that_fails_is_not_passed_on(tmp_path):
    command = "printf half; exit 3"
    with Run(command, Judge(command, "map"), tmp_path) as run, pytest.raises(TaskError, match="status 3"):
        next(run.pipe([]))
