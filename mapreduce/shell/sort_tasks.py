"""The stages of `br`: choose ranges of keys, divide the lines among them, and sort each."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

from framework.executor.context import TaskContext
from mapreduce.files.inputs import InputFile
from mapreduce.files.output import Output
from mapreduce.formats.source import Split
from mapreduce.shell.lines import probe_lines, read_lines
from mapreduce.shell.merging import LineSorter
from mapreduce.shell.order import Order, decode, encode
from mapreduce.shell.printout import append
from mapreduce.shell.running import Workplace
from mapreduce.shell.script import Script
from mapreduce.tasks.parts import stage_part

PROBES_PER_PARTITION = 8
LINES_PER_PROBE = 8
BATCH_BYTES = 1 << 20  # sorted within the processor's cache
RUN_BYTES = 64  # besides its text
PLAIN, KEYED = "p", "k"  # a frame's first line


@dataclass(frozen=True)
class Sample:
    """Writes the bounds between partitions. The task's arguments are all the files."""

    order: Order
    partitions: int

    def __call__(self, task: TaskContext) -> None:
        sample = sorted(map(self.order.bound, self._lines(pickle.loads(task.args), task)))
        shares = range(1, self.partitions) if sample else ()
        bounds = {sample[len(sample) * share // self.partitions] for share in shares}
        task.blocks.append(0, pickle.dumps(sorted(bounds - set(sample[:1]))))

    def _lines(self, files: list[InputFile], task: TaskContext) -> Iterator[str]:
        probes = self.partitions * PROBES_PER_PARTITION
        step, start = max(1, sum(file.size_bytes for file in files) // probes), 0
        for file in files:
            if offsets := range(start, file.size_bytes, step):
                for data in probe_lines(Split(file, 0, file.size_bytes), offsets, task):
                    yield from (decode(data) or decode(data and data + b"\n"))[:LINES_PER_PROBE]
            start = (start - file.size_bytes) % step


@dataclass(frozen=True)
class Divide:
    """Sorts a batch of lines at a time and cuts it at the bounds, which leaves `Sort` only runs to merge."""

    order: Order
    sampled: str | None  # the stage with the bounds
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        order = self.order
        bounds = pickle.loads(next(task.frames(self.sampled))) if self.sampled else []
        plain_bounds = not order.numeric and order.is_plain(encode(bounds))
        batch_bytes = min(BATCH_BYTES, self.budget_bytes // 64)  # as objects, short lines take that much more
        held = _Held(len(bounds) + 1, order.reverse, batch_bytes, task)
        for split in pickle.loads(task.args):
            task.stats["input_bytes"] += split.end - split.start
            for data in read_lines(split, batch_bytes, task):
                lines, plain = decode(data), order.is_plain(data)
                task.stats["records_read"] += len(lines)
                lines = order.ascending(lines, plain) if plain else order.by_key(lines)
                held.add(lines, len(data), order.cuts(lines, bounds, plain and plain_bounds), plain)
                if held.size_bytes > self.budget_bytes * 2 // 3:
                    held.write()
        held.write()


class _Held:
    """Each partition's runs. Written all at once, they need no rearranging in the block file."""

    def __init__(self, partitions: int, reverse: bool, frame_bytes: int, task: TaskContext) -> None:
        self.size_bytes = 0
        self._runs: list[list[str]] = [[] for _ in range(partitions)]
        self._reverse, self._frame_bytes, self._task = reverse, frame_bytes, task
        self._plain = True

    def add(self, lines: list[str], size_bytes: int, cuts: list[int], plain: bool) -> None:
        self.size_bytes += size_bytes + RUN_BYTES * min(len(lines), len(self._runs))
        self._plain &= plain
        for runs, (start, end) in zip(self._runs, pairwise([0, *cuts, len(lines)]), strict=True):
            if start < end:
                runs.append("\n".join(lines[start:end]))

    def write(self) -> None:
        kind = PLAIN if self._plain else KEYED
        for partition, runs in enumerate(self._runs[:: -1 if self._reverse else 1]):
            frames = [runs] if sum(map(len, runs)) <= self._frame_bytes else [[run] for run in runs]
            for frame in filter(None, frames):
                self._task.blocks.append(partition, encode([kind, *frame]))
            runs.clear()
        self.size_bytes = 0


@dataclass(frozen=True)
class Sort:
    """Writes one partition as a part: sorted, and passed through the reduce command if there is one."""

    order: Order
    divided: str
    budget_bytes: int
    output: Output
    reducer: Script | None

    def __call__(self, task: TaskContext) -> None:
        partition, empty = task.attempt.task, True
        sorter = LineSorter(self.order, self.budget_bytes, task.scratch)
        for frame in task.frames(self.divided, partition):
            lines = decode(frame)
            kind = lines.pop(0)
            sorter.add(lines, len(frame), kind == PLAIN)
            task.advance(len(frame) // 2)
            empty = False
        # As in `sort | wc -l`, the command runs once even if there is no input at all.
        if not empty or (partition == 0 and not task.earlier.stats.get("records_read")):
            stage_part(self.output, partition, lambda part: self._fill(part, sorter, task), task)
        task.stats["spills"] += sorter.spills

    def _fill(self, part: BinaryIO, sorter: LineSorter, task: TaskContext) -> int:
        if self.reducer is None:
            for lines in sorter.batches():
                part.write(encode(lines))
                task.stats["records_written"] += len(lines)
        else:
            partition = task.attempt.task
            with Workplace(self.reducer, task) as workplace:
                variables = {"BR_PARTITION": str(partition)}
                ended = workplace.run((), map(encode, sorter.batches()), variables)
                ended.check(f"partition {partition}")
                task.stats["records_written"] += append([workplace.stdout], part)
        return task.stats["records_written"]
