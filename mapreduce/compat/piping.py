"""Commands as Hadoop runs them: data on stdin and stdout, and reports on stderr."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from framework.errors import reporting_full_scratch
from mapreduce.commands.exits import Judge, Listener
from mapreduce.commands.lines import Chunks
from mapreduce.commands.running import Run

_COUNTER = re.compile(r"reporter:counter:([^,]*),([^,]*),\s*([-+]?[0-9]{1,19})\s*")
_STATUS = "reporter:status:"

Count = Callable[[str, str, int], None]  # It takes a counter's group and name, and the amount to add.


class Reporter(Listener):
    """Takes the lines of stderr by which a command reports counters and its status to Hadoop."""

    def __init__(self, count: Count) -> None:
        self._count = count
        self._status = ""  # the last that the command has reported

    def hear(self, lines: str) -> str:
        each = lines.removesuffix("\n").split("\n")
        reports = set()
        for line, times in Counter(each).items():  # A command may count each record.
            if counter := _COUNTER.fullmatch(line):
                self._count(counter[1], counter[2], int(counter[3]) * times)
                reports.add(line)
        if statuses := [line for line in each if line.startswith(_STATUS)]:
            self._status = statuses[-1].removeprefix(_STATUS).strip()
            reports.update(statuses)
        return "".join(f"{line}\n" for line in each if line not in reports)

    def last_words(self) -> str:
        return f"Its last status was: {self._status}" if self._status else ""


def pipe_here(command: str, chunks: Iterable[bytes], place: str, count: Count, scratch: Path) -> Chunks:
    """Yield the lines that a command makes of the chunks. It has this process's folder and environment.

    `place` is for errors, like "mapper_cmd, at logs/march.txt".
    """
    with reporting_full_scratch():
        own_scratch = tempfile.TemporaryDirectory(dir=scratch)
    judge = Judge(command, place, listener=Reporter(count))
    with own_scratch as folder, Run(command, judge, Path(folder)) as run:
        yield from run.pipe(chunks)
