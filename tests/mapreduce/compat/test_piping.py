import tempfile
from collections import Counter
from pathlib import Path

import pytest

from framework.errors import TaskError, TaskKilled, WorkerFault
from mapreduce.compat.piping import pipe_here


def through(command, *chunks, counters=None):
    counters = Counter() if counters is None else counters

    def count(group, name, amount):
        counters[group, name] += amount

    with tempfile.TemporaryDirectory() as scratch:
        return list(pipe_here(command, chunks, "map, at a.txt", count, Path(scratch)))


def test_bytes_come_out_unchanged_as_whole_lines_however_many_go_in():
    data = b"a\t\xff\r\0 b\n" * 500_000
    chunks = through("cat", data, b"", b"no end")
    assert b"".join(chunks) == data + b"no end\n"
    assert len(chunks) > 1
    assert all(chunk.endswith(b"\n") for chunk in chunks)


@pytest.mark.parametrize(
    ("command", "output"),
    [("cat | head -1", b"a\n"), ("grep zzz", b""), ("exec >&-; cat >/dev/null", b""), ("echo b", b"b\n")],
)
def test_a_command_need_not_read_or_write(command, output):
    assert b"".join(through(command, b"a\n" * 1_000_000)) == output


def test_reports_are_counted_and_the_rest_of_stderr_is_passed_on(capsys):
    counters = Counter()
    reports = b"reporter:counter:g,n,2\n" * 50_000 + b"reporter:status:busy\nhello\nreporter:counter:g,n,x\n"
    assert through("cat >&2", reports, counters=counters) == []
    assert counters == {("g", "n"): 100_000}
    assert capsys.readouterr().err == "hello\nreporter:counter:g,n,x\n"


@pytest.mark.parametrize(
    ("command", "kind", "words"),
    [
        ("echo reporter:status:busy >&2; echo oops >&2; exit 3", TaskError, "status 3.\noops\n.*busy"),
        ("no_such_command | cat", WorkerFault, "status 127.\n.*not found"),
        ("sh -c 'echo oops >&2; kill -9 $$' | cat", TaskKilled, "SIGKILL.*\noops"),
    ],
)
def test_a_failure_has_its_place_and_stderr(command, kind, words):
    with pytest.raises(kind, match=words) as raised:
        through(command, b"a\n")
    assert "map, at a.txt" in str(raised.value)
