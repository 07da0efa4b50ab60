"""The two stages of a line job: map lines to partitions, and then sort each partition and reduce it.

Lines pass between files, pipes and the core many at a time, so no Python runs for each. `br` and Hadoop
Streaming each fill in the protocols here with what is particular to them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO, Protocol

from framework.executor.context import TaskContext
from mapreduce.commands.heap import retain_freed_memory
from mapreduce.commands.lines import Chunks
from mapreduce.core.leaves.lines import Codec, KeyTally
from mapreduce.core.leaves.text import count_line_feeds
from mapreduce.core.native import Writer
from mapreduce.core.sorter import Sorter, frame_bytes
from mapreduce.storage.output import Output
from mapreduce.tasks.output.parts import hand_in, write_staged
from mapreduce.tasks.progress import KeyCensus


class Order(Protocol):
    """Says where a line's key is, and how keys are sorted."""

    def codec(self) -> Codec: ...


class Mapper(Protocol):
    """Reads a map task's input."""

    def lines(self, budget_bytes: int, task: TaskContext) -> Chunks:
        """Yield the lines that the task is to shuffle."""


class Sender(Protocol):
    """Holds the core's shuffle writer, and empties it into blocks from time to time. `BlockSender` is one."""

    writer: Writer

    def send_if_full(self) -> None: ...

    def finish(self) -> None: ...


class Partitioning(Protocol):
    """Says which reduce task gets a key."""

    @property
    def partitions(self) -> int: ...

    def sender(self, budget_bytes: int, task: TaskContext) -> Sender:
        """Return a sender that writes one of the task's blocks for each partition."""


class Reducer(Protocol):
    """Makes a part's content from a partition."""

    def reduce(self, lines: Chunks, task: TaskContext, *, is_empty: bool) -> Chunks | None:
        """Return what to write for these sorted lines, or None if the partition is to have no part."""


@dataclass(frozen=True)
class PartWriter:
    """Writes chunks as a part of the job's output, and counts their lines."""

    output: Output
    compression: str | None = None
    skips_empty: bool = False

    def write(self, number: int, chunks: Chunks, task: TaskContext) -> None:
        """Stage the part with this number, and hand it in for the commit. No chunk may be empty."""
        first = next(chunks, b"")
        if self.skips_empty and not first:
            return

        def fill(part: BinaryIO) -> int:
            lines, chunk = 0, b""
            for chunk in chain([first], chunks):
                part.write(chunk)
                lines += count_line_feeds(chunk)
            if chunk and not chunk.endswith(b"\n"):
                lines += 1
            task.stats["records_written"] += lines
            return lines

        hand_in(write_staged(self.output, number, fill, task, self.compression), task)


@dataclass(frozen=True)
class MapLines:
    """The body of the map stage, which divides the mapper's lines among the partitions."""

    mapper: Mapper
    order: Order
    partitioning: Partitioning
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        retain_freed_memory(self.budget_bytes)
        sender = self.partitioning.sender(self.budget_bytes, task)
        send_lines(self.mapper.lines(self.budget_bytes, task), self.order.codec(), sender)


def send_lines(chunks: Iterable[bytes], codec: Codec, sender: Sender) -> None:
    """Give a sender a record for each line, and finish it."""
    for text in chunks:
        codec.encode(text, sender.writer)
        sender.send_if_full()
    sender.finish()


@dataclass(frozen=True)
class ReduceLines:
    """The body of the reduce stage, which sorts one partition and writes what the reducer makes of it.

    It reports the partition's hot keys before the reducer starts, which may spend all its time on one key.
    """

    mapped: str  # the name of the map stage
    order: Order
    reducer: Reducer
    parts: PartWriter
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        retain_freed_memory(self.budget_bytes)
        partition, codec = task.attempt.task, self.order.codec()
        sorter, tally = Sorter(self.budget_bytes, task.spills), KeyTally(codec)
        for frame in task.frames(self.mapped, partition):
            tally.add(frame)
            sorter.add(frame)
            task.advance(len(frame) // 2)  # The other half of the work is still to come.
        # Report the hot keys. They come from the tally, since the sorter's tables cannot tell a line's key.
        KeyCensus(task).add(tally)
        lines = codec.decode(sorter.stream(), frame_bytes(self.budget_bytes))
        reduced = self.reducer.reduce(lines, task, is_empty=not tally.lines)
        if reduced is not None:
            self.parts.write(partition, reduced, task)
        task.stats["spills"] += sorter.spills
