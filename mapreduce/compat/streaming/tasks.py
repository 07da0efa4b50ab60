"""What is particular to the tasks of a Streaming job: its mapper, combiner, partitions and reducer.

Lines pass between these in chunks, which are bytes that hold whole lines. A `Cut` says where a line's key
ends, and its `rejoin` puts the wanted separator there. A codec turns lines into records that can be sorted.
"""

from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass

from framework.executor.context import TaskContext
from mapreduce.commands.line_tasks import PartWriter, send_lines
from mapreduce.commands.lines import Chunks, read_lines
from mapreduce.commands.reach import check_first_record
from mapreduce.commands.running import CHUNK_BYTES
from mapreduce.compat.streaming.aggregate import aggregate
from mapreduce.compat.streaming.keys import Cut, KeyOrder
from mapreduce.compat.streaming.running import Command, task_properties, with_line_feeds
from mapreduce.core.leaves.text import count_line_feeds
from mapreduce.core.native import Writer
from mapreduce.core.sorter import Sorter
from mapreduce.formats.streams.source import Split
from mapreduce.storage.inputs import InputFile
from mapreduce.tasks.arguments import Arguments
from mapreduce.tasks.sinks.blocks import BUFFER_BYTES, BlockSender, Partitioner


@dataclass(frozen=True)
class MapArguments(Arguments):
    """Holds a map task's splits, each of which is a task of its own to Hadoop."""

    first: int  # the number of the first split
    splits: list[Split]
    # The scripts that only the reducer names. The map's commands get them too, but not as part of their code,
    # so that mending the reducer does not stop map tasks from being reused.
    reducers_scripts: dict[str, InputFile]


@dataclass(frozen=True)
class SplitMapper:
    """Runs the mapper once for each of a task's splits."""

    command: Command | None  # None if lines pass as they are
    input_cut: Cut | None  # None if the input's lines have no keys

    def outputs(self, task: TaskContext) -> Iterator[tuple[int, Chunks]]:
        """Yield each split's number with its mapped lines, which must be read before the next is taken."""
        arguments = MapArguments.of(task)
        for number, split in enumerate(arguments.splits, arguments.first):
            chunks = self._read(split, task)
            if self.command:
                properties = {
                    **task_properties("map", number, task),
                    "mapreduce.map.input.file": split.file.location,
                    "mapreduce.map.input.start": split.start,
                    "mapreduce.map.input.length": split.end - split.start,
                }
                place = f"map, at {split}"
                chunks = self.command.run(chunks, place, properties, task, arguments.reducers_scripts)
            yield number, chunks

    def _read(self, split: Split, task: TaskContext) -> Chunks:
        """Yield a split's lines as Hadoop gives them to a mapper."""
        for number, read in enumerate(read_lines(split, CHUNK_BYTES, task)):
            begins_file = number == 0 and split.start == 0
            text = with_line_feeds(read.removeprefix(BOM_UTF8) if begins_file else read)
            if self.command and number == 0:
                check_first_record(text, task)  # A task whose input names other files is not reused.
            if self.input_cut:
                text = self.input_cut.cutter().rejoin(text)
            task.stats["records_read"] += count_line_feeds(text)
            yield text


@dataclass(frozen=True)
class MapOnly:
    """The body of the one stage of a job with no reducers, which writes a part for each split."""

    mapper: SplitMapper
    cut: Cut  # of the mapper's lines
    parts: PartWriter

    def __call__(self, task: TaskContext) -> None:
        for number, chunks in self.mapper.outputs(task):
            self.parts.write(number, map(self.cut.cutter().rejoin, chunks), task)


@dataclass(frozen=True)
class Combiner:
    """Runs the combiner once, on all that a task has mapped."""

    command: Command
    order: KeyOrder  # of the mapper's lines

    def combine(self, chunks: Chunks, budget_bytes: int, task: TaskContext) -> Chunks:
        """Sort the lines, and yield what the command makes of them. With no lines, it is not started."""
        codec, sorter = self.order.codec(), Sorter(budget_bytes, task.spills)
        sender = _SorterSender(sorter, budget_bytes)
        send_lines(chunks, codec, sender)
        if sender.writer.pairs:
            arguments = MapArguments.of(task)
            first, *others = arguments.splits
            place = f"combine, at {first} and {len(others)} more" if others else f"combine, at {first}"
            lines = codec.decode(sorter.stream(), CHUNK_BYTES)
            properties = task_properties("map", arguments.first, task)
            yield from self.command.run(lines, place, properties, task, arguments.reducers_scripts)
        task.stats["spills"] += sorter.spills


class _SorterSender:
    """Takes the records that `send_lines` makes, and passes them to a sorter in the same task."""

    def __init__(self, sorter: Sorter, budget_bytes: int) -> None:
        self.writer = Writer(1, min(BUFFER_BYTES, budget_bytes // 8))
        self._sorter = sorter

    def send_if_full(self) -> None:
        if self.writer.over_budget:
            self._send(everything=False)

    def finish(self) -> None:
        self._send(everything=True)

    def _send(self, *, everything: bool) -> None:
        for _, frame in self.writer.take(everything=everything):
            self._sorter.add(frame)


@dataclass(frozen=True)
class MapAndCombine:
    """A line job's mapper that runs Streaming's mapper, and then its combiner if it has one."""

    mapper: SplitMapper
    combiner: Combiner | None

    def lines(self, budget_bytes: int, task: TaskContext) -> Chunks:
        mapped = self._mapped(task)
        return self.combiner.combine(mapped, budget_bytes, task) if self.combiner else mapped

    def _mapped(self, task: TaskContext) -> Chunks:
        lines = 0
        for _, chunks in self.mapper.outputs(task):
            for text in chunks:
                lines += count_line_feeds(text)
                yield text
        task.stats["pairs_mapped"] += lines


@dataclass(frozen=True)
class AsHadoop:
    """Leaves the choice of a key's partition to the codec, which hashes it as Hadoop does."""

    partitions: int

    def sender(self, budget_bytes: int, task: TaskContext) -> BlockSender:
        """Return what takes a map task's records, and writes a block of them for each partition."""
        return BlockSender(Partitioner(self.partitions), budget_bytes, task)


@dataclass(frozen=True)
class StreamingReducer:
    """A line job's reducer that runs a command or `aggregate`, or else passes the lines on."""

    command: Command | None
    aggregates: bool
    cut: Cut  # of the lines that it writes

    def reduce(self, lines: Chunks, task: TaskContext, *, is_empty: bool) -> Chunks:
        """Return the lines to write as a partition's part, given its sorted `lines`."""
        if self.aggregates:
            return aggregate(lines, self.cut.joiner)
        if not self.command or is_empty:  # Hadoop takes no output from a reducer that had no input.
            return lines
        number = task.attempt.task
        properties = task_properties("reduce", number, task)
        reduced = self.command.run(lines, f"reduce, at partition {number}", properties, task)
        return map(self.cut.cutter().rejoin, reduced)
