"""The stages of `br`: choose ranges of keys, divide the lines among them, and sort each."""

import mmap
import pickle
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from framework.executor.context import TaskContext
from mapreduce.formats.source import Split
from mapreduce.shell.lines import probe_lines, read_lines
from mapreduce.shell.merging import LineSorter
from mapreduce.shell.order import SortOrder, decode, encode
from mapreduce.shell.printout import append
from mapreduce.shell.running import Workplace
from mapreduce.shell.script import Script
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.output import Output
from mapreduce.tasks.parts import hand_in, write_staged

PROBES_PER_PARTITION = 8
LINES_PER_PROBE = 8
BATCH_BYTES = 1 << 20  # sorted within the processor's cache
MAX_HELD_BYTES = 128 << 20  # more than any split of a file that is not compressed
PLAIN, KEYED = b"p\n", b"k\n"  # a frame's first line


@dataclass(frozen=True)
class SampleLines:
    """Writes the bounds between partitions. The task's arguments are all the files."""

    order: SortOrder
    partitions: int

    def __call__(self, task: TaskContext) -> None:
        probed = self._probes(pickle.loads(task.args), task)
        sample = sorted(bound for lines in probed for bound in self.order.bounds(lines))
        shares = range(1, self.partitions) if sample else ()
        bounds = {sample[len(sample) * share // self.partitions] for share in shares}
        task.blocks.append(0, pickle.dumps(sorted(bounds - set(sample[:1]))))

    def _probes(self, files: list[InputFile], task: TaskContext) -> Iterator[list[str]]:
        probes = self.partitions * PROBES_PER_PARTITION
        step, start = max(1, sum(file.size_bytes for file in files) // probes), 0
        for file in files:
            if offsets := range(start, file.size_bytes, step):
                for data in probe_lines(Split(file, 0, file.size_bytes), offsets, task):
                    yield (decode(data) or decode(data and data + b"\n"))[:LINES_PER_PROBE]
            start = (start - file.size_bytes) % step


@dataclass(frozen=True)
class Divide:
    """Divides a batch of lines at a time at the bounds."""

    order: SortOrder
    sampled: str | None  # the stage with the bounds
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        order = self.order
        bounds = pickle.loads(next(task.frames(self.sampled))) if self.sampled else []
        plain_bounds = not order.numeric and order.is_plain(encode(bounds))
        batch_bytes = min(BATCH_BYTES, self.budget_bytes // 64)  # as objects, short lines take that much more
        with mmap.mmap(-1, min(self.budget_bytes * 2 // 3, MAX_HELD_BYTES), mmap.MAP_PRIVATE) as room:
            held = _HeldLines(room, len(bounds) + 1, batch_bytes, task)
            for split in pickle.loads(task.args):
                task.stats["input_bytes"] += split.end - split.start
                for data in read_lines(split, batch_bytes, task):
                    lines, plain = decode(data), order.is_plain(data)
                    task.stats["records_read"] += len(lines)
                    shares = order.divide(lines, bounds, plain and plain_bounds)
                    held.add(shares[::-1] if order.reverse else shares, len(data), plain)
            held.write()


class _HeldLines:
    """Each partition's runs of lines. Written all at once, they need no rearranging in the block file.

    They wait in a mapping, which goes back to the system when it is closed. The C heap would keep that
    memory, where the lines of a `Sort` in the same process, being small objects, could not use it.
    """

    def __init__(self, room: mmap.mmap, partitions: int, frame_bytes: int, task: TaskContext) -> None:
        self._room, self._frame_bytes, self._task = room, frame_bytes, task
        self._spans = [(array("I"), array("I")) for _ in range(partitions)]  # the runs' starts and ends
        self._kind = PLAIN

    def add(self, shares: list[list[str]], size_bytes: int, plain: bool) -> None:
        room = self._room
        if not plain:
            self._kind = KEYED
        if room.tell() + size_bytes > len(room):
            self.write()
        for partition, lines in enumerate(shares):
            if lines and size_bytes > len(room):
                self._append(partition, [encode(lines)])
            elif lines:
                starts, ends = self._spans[partition]
                starts.append(room.tell())
                room.write(encode(lines))
                ends.append(room.tell())

    def write(self) -> None:
        for partition, (starts, ends) in enumerate(self._spans):
            runs = (self._room[start:end] for start, end in zip(starts, ends, strict=True))
            if sum(ends) - sum(starts) > self._frame_bytes:
                for run in runs:
                    self._append(partition, [run])
            elif starts:
                self._append(partition, runs)
            del starts[:], ends[:]
        self._room.seek(0)

    def _append(self, partition: int, runs: Iterable[bytes]) -> None:
        self._task.blocks.append(partition, b"".join([self._kind, *runs]))


@dataclass(frozen=True)
class Sort:
    """Writes one partition as a part: sorted, and passed through the reduce command if there is one."""

    order: SortOrder
    divided: str
    budget_bytes: int
    output: Output
    reducer: Script | None

    def __call__(self, task: TaskContext) -> None:
        partition, empty = task.attempt.task, True
        sorter = LineSorter(self.order, self.budget_bytes, task.scratch)
        for frame in task.frames(self.divided, partition):
            lines = decode(frame)
            del lines[0]
            sorter.add(lines, len(frame), frame.startswith(PLAIN))
            task.advance(len(frame) // 2)
            empty = False
        # As in `sort | wc -l`, the command runs once even if there is no input at all.
        if not empty or (partition == 0 and not task.earlier.stats.get("records_read")):
            hand_in(
                write_staged(self.output, partition, lambda part: self._fill(part, sorter, task), task), task
            )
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
