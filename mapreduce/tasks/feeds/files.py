"""Where a map task's records come from: files, or the step before."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.native import read_pairs
from mapreduce.core.pickling import loads
from mapreduce.formats.base.reader import Batch, LineReader, Reader, batches_of, has_own_read
from mapreduce.formats.base.writer import PairBatch
from mapreduce.formats.streams.archives import archive_of, files_in
from mapreduce.formats.streams.compression import compression_in, compression_of
from mapreduce.formats.streams.source import Source, Split
from mapreduce.storage import place_of
from mapreduce.storage.inputs import InputFile
from mapreduce.tasks.arguments import Splits
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.feeds.shares import Share

Reject = Callable[[str, str], None]  # the place, and the reason


class Stretch(NamedTuple):
    """What one `setup` and `teardown` go around."""

    path: str | None
    batches: Iterator[Batch]


class Feed(Protocol):
    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]: ...


@dataclass(frozen=True)
class FileFeed:
    """The task's arguments are its splits."""

    reader: Reader
    encoding: str
    errors: str
    settled: str | None = None  # the stage that has the last word on the splits of divided files
    named: bool = True
    integer_columns: tuple[str, ...] = ()  # among those of the input's partition folders
    limit: int | None = None  # of a trial: the most records that the mapper is to get
    only: Split | None = None  # the one to read now, if the task takes them one at a time

    def needs_survey(self, split: Split) -> bool:
        surveys = self.reader.surveys or self.can_share(split.file)
        return not split.whole and not self._is_archive(split) and surveys

    def can_share(self, file: InputFile) -> bool:
        """Whether it is compressed, and its splits would be shares of what it decompresses to."""
        by_lines = isinstance(self.reader, LineReader) and not has_own_read(self.reader)
        compressed = self.reader.unpack and compression_of(file.name) and not archive_of(file.name)
        return by_lines and bool(compressed)

    def _is_archive(self, split: Split) -> bool:
        return self.reader.unpack and bool(archive_of(split.file.name))

    def splits(self, task: TaskContext) -> list[Split]:
        splits = Splits.of(task).splits
        if self.settled and self.needs_survey(splits[0]):
            return [loads(frame) for frame in task.frames(self.settled, task.attempt.task)]
        return splits

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        for split in [self.only] if self.only else self.splits(task):
            task.stats["input_bytes"] += 0 if self.limit else split.end - split.start
            if self._is_archive(split):
                yield from self._members(split, task, reject)
            else:
                yield Stretch(split.file.name if self.named else None, self._batches(split, task, reject))

    def _members(self, split: Split, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        def batches(member: Source) -> Iterator[Batch]:
            with user_code("the reader", member.split.__str__, task):
                yield from batches_of(self.reader, member)

        with self.open(split, task, reject) as archive:
            for member in files_in(archive):
                yield Stretch(member.path, batches(member))

    def _batches(self, split: Split, task: TaskContext, reject: Reject) -> Iterator[Batch]:
        with self.open(split, task, reject) as source:
            if not split.whole and self.can_share(split.file):
                yield from Share(source).batches(self.reader)
                return
            if self.is_indivisible(source):
                if split.start:
                    return
                source.split = Split(split.file, 0, split.file.size_bytes)
            yield from batches_of(self.reader, source)

    def is_indivisible(self, source: Source) -> bool:
        """Whether a divided file turns out to be compressed. Its first split then stands for all of it."""
        return self.reader.unpack and not source.split.whole and bool(compression_in(source.head))

    @contextmanager
    def open(self, split: Split, task: TaskContext, reject: Reject) -> Iterator[Source]:
        with (
            place_of(split.file.location).open_file(split.file, task) as stored,
            user_code("the reader", split.__str__, task),
        ):
            reading = self.encoding, self.errors, task.begin, reject
            source = Source(split, stored, *reading, task.stats, task.spills, self.integer_columns)
            if not self.reader.unpack:
                source.compression = None
            yield source


@dataclass(frozen=True)
class StepFeed:
    """The pairs of an earlier step. Each of its tasks is shared among `ways` of these."""

    stage: str
    ways: int

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        yield Stretch(None, self._batches(task))

    def _batches(self, task: TaskContext) -> Iterator[Batch]:
        (block,) = task.fetch(self.stage)
        position = 0
        for frame in task.read([block]):
            if position * self.ways // block.size_bytes == task.attempt.task % self.ways:
                with user_code("map", lambda: "unpickling the previous step's output", task):
                    pairs = read_pairs(frame)
                task.begin(len(frame))
                yield _by_key(pairs)
            position += len(frame)


def _by_key(pairs: PairBatch) -> Batch:
    return Batch(pairs, lambda index: f"the previous step's key {short_repr(pairs[index][0])}")
