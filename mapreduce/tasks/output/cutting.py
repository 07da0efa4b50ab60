"""`part_size` and `part_records`: cuts an output into parts at places that do not depend on its tasks.

1. Each task stores its pairs as one **run** for each partition folder, or as one in all.
2. One task puts each folder's runs end to end, and deals the parts out.
3. The tasks that write take their parts' pairs from the runs.

A pair's **position** is how much comes before it in its folder: in records, or in stored bytes. Part k has
the pairs whose positions lie in the k-th **stride**. For `part_size`, a trial of the writer finds the stride.
"""

import io
import math
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any, NamedTuple

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.core.leaves.datasets import first_records
from mapreduce.core.native import Collector
from mapreduce.core.pickling import dumps, loads
from mapreduce.formats.base.writer import Writer, write_part
from mapreduce.formats.columns.table_writer import TableWriter
from mapreduce.formats.streams.compression import compressing
from mapreduce.frozen import frozen
from mapreduce.tasks.output.batching import WriterBatches, using_origins
from mapreduce.tasks.output.folders import Folder, by_folder
from mapreduce.tasks.output.parts import Parts, blaming_the_writer, hand_in
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.stored import Replayed, store_in_order

MOST_PARTS = 1_000_000
TRIALS, TRIAL_BYTES = 4, 16 << 20
INDEX = 0  # the block that lists a task's runs


class Run(NamedTuple):
    """The pairs that one task has stored for one folder."""

    stage: str
    task: int
    block: int
    records: int
    size_bytes: int


class Share(NamedTuple):
    """Some consecutive parts of one folder, which one task writes."""

    runs: list[Run]  # those that they lie in
    position: int  # where the first of those begins
    parts: range
    stride: int


@frozen
class StoringRuns:
    """A sink that stores the pairs, apart by the folders that they will be written in."""

    parts: Parts

    def consume(self, producer: Producer, task: TaskContext) -> None:
        for block, (folder, pairs) in enumerate(self._by_folder(producer, task), INDEX + 1):
            before_bytes = task.emitted_bytes
            records = store_in_order(pairs, block, task).pairs
            run = Run(
                task.attempt.stage, task.attempt.task, block, records, task.emitted_bytes - before_bytes
            )
            task.blocks.append(INDEX, dumps((folder, run)))
        task.depends_on_number = True

    def _by_folder(self, producer: Producer, task: TaskContext) -> Iterator[tuple[Folder, Producer]]:
        writer, budget_bytes = self.parts.writer, producer.budget_bytes
        if not (isinstance(writer, TableWriter) and writer.partition_by):
            yield (), producer
            return
        emitted = WriterBatches(producer, Writer())  # For a table's writer, rows might not come as pairs.
        with emitted.naming_the_record(), using_origins(self.parts.step, task):
            for folder, batches in by_folder(
                iter(emitted), writer, budget_bytes // 2, task.spills, lambda: None
            ):
                yield folder, _Listed(batches, budget_bytes)


class _Listed(Producer):
    """Pairs that are in lists already."""

    def __init__(self, batches: Iterable[Any], budget_bytes: int) -> None:
        super().__init__("map", budget_bytes)
        self._batches = batches

    def fill(self, out: Collector) -> Iterator[None]:
        for pairs in self._batches:
            out.add_pairs(pairs)
            yield


@frozen
class DealParts:
    """The task that gives each writing task its shares, in the block that has its number."""

    stages: tuple[str, ...]
    parts: Parts
    writers: int  # how many tasks there are to write
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        folders = defaultdict[Folder, list[Run]](list)
        for stage in self.stages:
            for folder, run in map(loads, task.frames(stage, INDEX)):
                if run.records:
                    folders[folder].append(run)
        if not folders:
            task.blocks.append(0, dumps(Share([], 0, range(0), 1)))
            return
        writer = self.parts.writer
        stride = writer.part_records or self._stride_bytes(max(folders.values(), key=_bytes_in), task)
        lengths = {folder: [_length(run, writer) for run in runs] for folder, runs in folders.items()}
        total = sum(math.ceil(sum(each) / stride) for each in lengths.values())
        if total > MOST_PARTS:
            raise TaskError(f"Job failed: it would write {total:,} parts, and the limit is {MOST_PARTS:,}.")
        dealt = 0
        for folder, runs in folders.items():
            count = math.ceil(sum(lengths[folder]) / stride)
            first = 0
            for number, own in groupby(part * self.writers // total for part in range(dealt, dealt + count)):
                parts = range(first, first + len(list(own)))
                task.blocks.append(number, dumps(_share(runs, lengths[folder], parts, stride)))
                first = parts.stop
            dealt += count

    def _stride_bytes(self, runs: list[Run], task: TaskContext) -> int:
        """Return how many stored bytes make a part of the wanted size, judging by the first of these runs."""
        wanted_bytes = stride = self.parts.writer.part_bytes or 0
        for _ in range(TRIALS):
            sample_bytes = min(stride, TRIAL_BYTES)
            pieces = _pieces(Share(runs, 0, range(1), sample_bytes), self.parts.writer, task)
            frames = [frame for _, frame in pieces]
            stored_bytes = sum(map(len, frames))
            stride = max(1, wanted_bytes * stored_bytes // max(1, self._written_bytes(frames, task)))
            if stride >= stored_bytes >= min(TRIAL_BYTES, _bytes_in(runs)):  # No larger sample can be had.
                break
        return max(stride, _bytes_in(runs) // sum(run.records for run in runs) // 2)

    def _written_bytes(self, frames: list[bytes], task: TaskContext) -> int:
        """Return the size of a part that has these frames' pairs."""
        writer, file = self.parts.writer, io.BytesIO()
        emitted = WriterBatches(Replayed(frames, self.budget_bytes, task), writer)
        with (
            emitted.naming_the_record(),
            using_origins(self.parts.step, task),
            blaming_the_writer(task),
            compressing(file, writer.compression) if writer.compression else nullcontext(file) as stream,
        ):
            write_part(writer, iter(emitted), stream, task.spills)
        return file.tell()


def _bytes_in(runs: list[Run]) -> int:
    return sum(run.size_bytes for run in runs)


def _length(run: Run, writer: Writer) -> int:
    return run.records if writer.part_records else run.size_bytes


def _share(runs: list[Run], lengths: list[int], parts: range, stride: int) -> Share:
    ends = list(accumulate(lengths))
    first, last = bisect_right(ends, parts.start * stride), bisect_left(ends, parts.stop * stride)
    return Share(runs[first : last + 1], ends[first] - lengths[first], parts, stride)


def _pieces(share: Share, writer: Writer, task: TaskContext) -> Iterator[tuple[int, bytes]]:
    """Yield a share's pairs as frames, each with the number of its part."""
    position = share.position
    for run in share.runs:
        for frame in task.read(task.fetch(run.stage, run.block, tasks=slice(run.task, run.task + 1))):
            while frame:
                part = position // share.stride
                if part >= share.parts.stop:
                    return
                room = (max(part + 1, share.parts.start)) * share.stride - position
                limits = (room, sys.maxsize) if writer.part_records else (sys.maxsize, room)
                records, size_bytes = first_records(frame, *limits)
                if part in share.parts:
                    yield part, frame[:size_bytes]
                frame = frame[size_bytes:]
                position += records if writer.part_records else size_bytes


@frozen
class WriteShares:
    """Writes the parts that have been dealt to a task."""

    dealt: str  # the stage of `DealParts`
    parts: Parts
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        for share in map(loads, task.frames(self.dealt, task.attempt.task)):
            if not share.parts:  # An output with no pairs has one empty part.
                self._write(0, (), task)
            for number, pieces in groupby(_pieces(share, self.parts.writer, task), itemgetter(0)):
                self._write(number, map(itemgetter(1), pieces), task)

    def _write(self, number: int, frames: Iterable[bytes], task: TaskContext) -> None:
        for staged in self.parts.stage(number, Replayed(frames, self.budget_bytes, task), task):
            hand_in(staged, task)
