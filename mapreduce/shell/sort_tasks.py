"""The tasks of the sort command `br`: they sample keys, send lines by range, and run the reduce command.

They are the pieces of a line job, which maps lines of text, sorts them by key within each partition, and
reduces each partition to a part. A run is one execution of the user's command, on one partition, and its
workplace is the temporary folder that it runs in.
"""

import pickle
from dataclasses import dataclass
from functools import partial

from framework.errors import sendable
from framework.executor.context import TaskContext
from framework.plan import WARNING
from mapreduce.commands.filters import overwrites_nothing
from mapreduce.commands.lines import Chunks, probe_lines, read_lines
from mapreduce.commands.script import Script
from mapreduce.commands.workplace import Workplace
from mapreduce.core.native import Writer
from mapreduce.core.ordering import Ordering
from mapreduce.core.ranges import choose_bounds
from mapreduce.core.sorter import frame_bytes
from mapreduce.formats.streams.source import Split
from mapreduce.shell.launching import launch
from mapreduce.shell.order import SortOrder
from mapreduce.tasks.arguments import Splits

PROBES_PER_PARTITION = 8
LINES_PER_PROBE = 8
BOUND_BYTES = 256  # Keys that are alike for longer than this share a partition.
COUNTER_BYTES = 1 << 18  # The writer's table of repeated lines stays in the processor's cache.
COPY_BYTES = 1 << 18
# This statistic counts the runs that printed nothing, and may all have written one file.
UNSEEN_RESULTS = "unseen_results"
FILES_LEFT = "files_left"  # This one counts the runs that left a file in their working folder.
_REMEDY = "Print the result and use -o, or give --partitions 1, or put $BR_PARTITION in the file's name."


@dataclass(frozen=True)
class SampleLines:
    """The body of a stage that writes the bounds between partitions. Its one task has every file, whole."""

    order: SortOrder
    partitions: int

    def __call__(self, task: TaskContext) -> None:
        codec, probes = self.order.codec(), self._probes(Splits.of(task).splits, task)
        sample = [key[:BOUND_BYTES] for text in probes for key in codec.keys(text, LINES_PER_PROBE)]
        task.blocks.append(0, pickle.dumps(choose_bounds(sample, Ordering(), self.partitions)))

    def _probes(self, files: list[Split], task: TaskContext) -> Chunks:
        """Yield a few lines from each of some places that are evenly spaced over all the files."""
        input_bytes = sum(file.end for file in files)
        step = max(1, input_bytes // (self.partitions * PROBES_PER_PARTITION))
        start = 0
        for file in files:
            if offsets := range(start, file.end, step):
                yield from probe_lines(file, offsets, task)
            start = (start - file.end) % step


@dataclass(frozen=True)
class InputLines:
    """A line job's mapper that gives the input's lines as they are."""

    def lines(self, budget_bytes: int, task: TaskContext) -> Chunks:
        for split in Splits.of(task).splits:
            yield from read_lines(split, frame_bytes(budget_bytes), task)


@dataclass(frozen=True)
class ByRange:
    """Gives each partition a range of keys, so that the parts follow one another in order."""

    partitions: int
    sampled: str | None  # the stage that has the bounds, unless there is only one partition

    def sender(self, budget_bytes: int, task: TaskContext) -> "RangeSender":
        """Return what sends a map task's lines to their partitions, by the sampled bounds."""
        bounds = pickle.loads(next(task.frames(self.sampled))) if self.sampled else []
        return RangeSender(bounds, budget_bytes, task)


class RangeSender:
    """Sends lines to the task's blocks. If they all fit in memory, each block is written in one piece."""

    def __init__(self, bounds: list[bytes], budget_bytes: int, task: TaskContext) -> None:
        self.writer = Writer(len(bounds) + 1, min(COUNTER_BYTES, budget_bytes // 8), bounds=bounds)
        self._full_bytes = budget_bytes * 3 // 8  # A buffer is copied as it is taken.
        self._task = task

    def send_if_full(self) -> None:
        if self.writer.size_bytes > self._full_bytes:
            self._send()

    def finish(self) -> None:
        self._send()
        self._task.stats["records_read"] += self.writer.pairs

    def _send(self) -> None:
        for partition, frame in self.writer.take(everything=True):
            self._task.blocks.append(partition, frame)


@dataclass(frozen=True)
class ReduceCommand:
    """A line job's reducer that passes each partition through the command of `-r`, if there is one."""

    script: Script | None

    def reduce(self, lines: Chunks, task: TaskContext, *, is_empty: bool) -> Chunks | None:
        """Return what to write for a partition's sorted lines, or None if it is empty and gets no part."""
        # As in `sort | wc -l`, the command runs once even if there is no input at all.
        stands_for_all = task.attempt.task == 0 and not task.earlier.stats.get("records_read")
        if is_empty and not stands_for_all:
            return None
        return _through(self.script, lines, task) if self.script else lines


def _through(script: Script, lines: Chunks, task: TaskContext) -> Chunks:
    """Run the command on a partition's lines, and then yield what it has printed, byte for byte."""
    partition = task.attempt.task
    with Workplace(script, task) as workplace:
        run = launch(workplace, f"partition {partition}", {"BR_PARTITION": str(partition)})
        ending = run.feed(lines)
        run.check(ending)
        workplace.check_files(run, _REMEDY)
        _warn_of_files_left(workplace)
        # The system counts all that the run wrote. If stderr has it all, there is no result to hide.
        wrote_only_stderr = ending.written_bytes == run.stderr.stat().st_size
        if not wrote_only_stderr and _may_hide_its_result(workplace):
            task.stats[UNSEEN_RESULTS] += 1
        with workplace.stdout.open("rb") as printed:
            yield from iter(partial(printed.read, COPY_BYTES), b"")


def _may_hide_its_result(workplace: Workplace) -> bool:
    """Return whether a run printed nothing, and may have put its result in the same file as other runs."""
    if workplace.stdout.stat().st_size:
        return False
    knows_its_partition = any("BR_PARTITION" in text for text in workplace.texts())
    return not (knows_its_partition or overwrites_nothing(workplace.script.command))


def _warn_of_files_left(workplace: Workplace) -> None:
    """Warn if the command wrote a file in its working folder, since that folder is not kept."""
    written = workplace.take_written()
    names = [name for name, path in written.items() if path.stat().st_size and "__pycache__" not in name]
    if names:
        command = workplace.script.command
        problem = f"`{command}` wrote {min(names)} in its own working folder, which is not kept."
        workplace.task.notes.append(sendable(f"{WARNING}{problem}"))
        workplace.task.stats[FILES_LEFT] += 1
