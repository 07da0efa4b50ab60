"""The stages of `br`: choose ranges of keys, divide the lines among them, and sort each."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from framework.errors import sendable
from framework.executor.context import TaskContext
from framework.plan import WARNING
from mapreduce.commands.filters import overwrites_nothing
from mapreduce.commands.heap import keep_freed_memory
from mapreduce.commands.lines import probe_lines, read_lines
from mapreduce.commands.script import Script
from mapreduce.commands.workplace import Workplace
from mapreduce.core.native import Writer
from mapreduce.core.ordering import Ordering
from mapreduce.core.ranges import choose_bounds
from mapreduce.core.sorter import Sorter, frame_bytes
from mapreduce.formats.streams.source import Split
from mapreduce.shell.order import SortOrder
from mapreduce.shell.printout import append
from mapreduce.shell.running import Exited, run
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.output import Output
from mapreduce.tasks.arguments import Splits
from mapreduce.tasks.output.parts import hand_in, write_staged

PROBES_PER_PARTITION = 8
LINES_PER_PROBE = 8
BOUND_BYTES = 256  # Keys that are alike for longer than this share a partition.
COUNTER_BYTES = 1 << 18  # The writer's table of repeated lines stays in the processor's cache.
# This statistic counts the runs that printed nothing, and may all have written one file.
UNSEEN_RESULTS = "unseen_results"
FILES_LEFT = "files_left"  # This one counts the runs that left a file in their working folder.
_REMEDY = "Print the result and use -o, or give --partitions 1, or put $BR_PARTITION in the file's name."


@dataclass(frozen=True)
class SampleLines:
    """Writes the bounds between partitions. The task's arguments are all the files."""

    order: SortOrder
    partitions: int

    def __call__(self, task: TaskContext) -> None:
        codec, probed = self.order.codec(), self._probes(pickle.loads(task.args), task)
        sample = [key[:BOUND_BYTES] for text in probed for key in codec.keys(text, LINES_PER_PROBE)]
        task.blocks.append(0, pickle.dumps(choose_bounds(sample, Ordering(), self.partitions)))

    def _probes(self, files: list[InputFile], task: TaskContext) -> Iterator[bytes]:
        probes = self.partitions * PROBES_PER_PARTITION
        step, start = max(1, sum(file.size_bytes for file in files) // probes), 0
        for file in files:
            if offsets := range(start, file.size_bytes, step):
                yield from probe_lines(Split(file, 0, file.size_bytes), offsets, task)
            start = (start - file.size_bytes) % step


@dataclass(frozen=True)
class Divide:
    """Divides lines at the bounds. If they all fit, each block is written in one piece."""

    order: SortOrder
    sampled: str | None  # the stage with the bounds
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        keep_freed_memory(self.budget_bytes)
        codec = self.order.codec()
        bounds = pickle.loads(next(task.frames(self.sampled))) if self.sampled else []
        writer = Writer(len(bounds) + 1, min(COUNTER_BYTES, self.budget_bytes // 8), bounds=bounds)
        for split in Splits.of(task).splits:
            task.stats["input_bytes"] += split.end - split.start
            for text in read_lines(split, frame_bytes(self.budget_bytes), task):
                codec.encode(text, writer)
                if writer.size_bytes > self.budget_bytes * 3 // 8:  # A buffer is copied as it is taken.
                    _send(writer, task)
        _send(writer, task)
        task.stats["records_read"] += writer.pairs


def _send(writer: Writer, task: TaskContext) -> None:
    for partition, frame in writer.take(everything=True):
        task.blocks.append(partition, frame)


@dataclass(frozen=True)
class Sort:
    """Writes one partition as a part: sorted, and passed through the reduce command if there is one."""

    order: SortOrder
    divided: str
    budget_bytes: int
    output: Output
    reducer: Script | None

    def __call__(self, task: TaskContext) -> None:
        keep_freed_memory(self.budget_bytes)
        partition, empty = task.attempt.task, True
        sorter = Sorter(self.budget_bytes, task.spills)
        for frame in task.frames(self.divided, partition):
            sorter.add(frame)
            task.advance(len(frame) // 2)
            empty = False
        # As in `sort | wc -l`, the command runs once even if there is no input at all.
        if not empty or (partition == 0 and not task.earlier.stats.get("records_read")):
            staged = write_staged(self.output, partition, lambda part: self._fill(part, sorter, task), task)
            hand_in(staged, task)
        task.stats["spills"] += sorter.spills

    def _fill(self, part: BinaryIO, sorter: Sorter, task: TaskContext) -> int:
        chunks = self.order.codec().decode(sorter.stream(), frame_bytes(self.budget_bytes))
        if self.reducer is None:
            for text, lines in chunks:
                part.write(text)
                task.stats["records_written"] += lines
        else:
            partition = task.attempt.task
            with Workplace(self.reducer, task) as workplace:
                variables = {"BR_PARTITION": str(partition)}
                ended = run(workplace, (), (text for text, _ in chunks), variables)
                ended.check(f"partition {partition}")
                workplace.check_writes(
                    ended.watch, f"{task.attempt.stage}, at partition {partition}", _REMEDY
                )
                _warn_of_files_left(workplace, ended)
                if _may_hide_its_result(workplace, ended):
                    task.stats[UNSEEN_RESULTS] += 1
                task.stats["records_written"] += append([ended.stdout.open("rb")], part)
        return task.stats["records_written"]


def _may_hide_its_result(workplace: Workplace, ended: Exited) -> bool:
    """Whether a run printed nothing, and may have put its result in the same file as other runs."""
    if ended.stdout.stat().st_size or ended.written_bytes == ended.stderr.stat().st_size:
        return False
    knows_its_partition = any("BR_PARTITION" in text for text in workplace.texts())
    return not (knows_its_partition or overwrites_nothing(ended.command))


def _warn_of_files_left(workplace: Workplace, ended: Exited) -> None:
    names = [name for name, path in workplace.written() if path.stat().st_size and "__pycache__" not in name]
    if names:
        problem = f"`{ended.command}` wrote {min(names)} in its own working folder, which is not kept."
        workplace.task.notes.append(sendable(f"{WARNING}{problem}"))
        workplace.task.stats[FILES_LEFT] += 1
