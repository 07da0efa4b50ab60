"""The feed that reads a task's splits of the job's input files.

A compressed file cannot be read from its middle. Tasks may still **share** one: each decompresses it from the
start, and keeps only the records in its own fraction.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from framework.executor.context import TaskContext
from mapreduce.core.pickling import loads
from mapreduce.formats.base.reader import Batch, LineReader, Reader, batches_of, has_own_read
from mapreduce.formats.streams.archives import archive_of, files_in
from mapreduce.formats.streams.compression import compression_in, compression_of
from mapreduce.formats.streams.source import LARGE_CHUNK_BYTES, Source, Split
from mapreduce.formats.streams.wants import Wants
from mapreduce.frozen import frozen
from mapreduce.storage import place_of
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.side import fetch
from mapreduce.tasks import IN_THE_DEBUGGER
from mapreduce.tasks.arguments import Splits
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.feeds.folders import FolderFilter
from mapreduce.tasks.feeds.shares import Share
from mapreduce.tasks.feeds.stretch import Reject, Stretch


@frozen
class FileFeed:
    """Opens each of the task's splits, and lets a reader make records of it."""

    reader: Reader
    encoding: str
    errors: str
    # The stage that completes divided files' splits from their surveys. With none, no lines are counted.
    settled: str | None = None
    named: bool = True  # Records have the file's path. False for our own copy of a program's records.
    integer_columns: tuple[str, ...] = ()  # the columns of the input's Hive folders that hold integers
    is_trial: bool = False  # The task will stop early, so its splits do not say how much it reads.
    only: Split | None = None  # the one split to read, if the task takes them one at a time
    folder_filter: FolderFilter | None = None  # tells the files that a dataset needs no record of

    @property
    def has_whole_files(self) -> bool:
        """Whether each file is one record."""
        return self.reader.takes_whole_files and not has_own_read(self.reader)

    def needs_survey(self, split: Split) -> bool:
        """Return whether the split can be read only after a survey of its file's other splits."""
        surveys = self.reader.surveys or self.can_share(split.file)
        return not split.whole and not self._is_archive(split) and surveys

    def can_share(self, file: InputFile) -> bool:
        """Return whether a file is compressed, and its splits would be shares of what it decompresses to."""
        by_lines = isinstance(self.reader, LineReader) and not has_own_read(self.reader)
        compressed = self.reader.unpack and compression_of(file.name) and not archive_of(file.name)
        return by_lines and bool(compressed)

    def _is_archive(self, split: Split) -> bool:
        return self.reader.unpack and bool(archive_of(split.file.name))

    def splits(self, task: TaskContext) -> list[Split]:
        """Return the task's splits, with what a survey has added to them."""
        splits = Splits.of(task).splits
        if self.settled and self.needs_survey(splits[0]):
            return [loads(frame) for frame in task.frames(self.settled, task.attempt.task)]
        return splits

    def by_file(self, task: TaskContext) -> Iterator[tuple[str, "FileFeed"]]:
        return ((split.file.name, replace(self, only=split)) for split in self.splits(task))

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        for split in [self.only] if self.only else self.splits(task):
            task.stats["input_bytes"] += 0 if self.is_trial else split.end - split.start
            if self._is_archive(split):
                yield from self._members(split, task, reject)
            else:
                path = split.file.name if self.named else None
                wants = Wants()
                yield self._stretch(path, self._batches(split, task, reject, wants), wants)

    def _stretch(self, path: str | None, batches: Iterator[Batch], wants: Wants) -> Stretch:
        # A subclass of a reader sees the records before the mapper does, and so needs them whole.
        is_ours = type(self.reader).__module__.startswith("mapreduce.formats.") and not has_own_read(
            self.reader
        )
        return Stretch(path, batches, is_job_input=True, wants=wants if is_ours else None)

    def _members(self, split: Split, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        """Yield a stretch for each file in an archive."""

        def batches(member: Source) -> Iterator[Batch]:
            with user_code("the reader", member.split.__str__, task):
                yield from batches_of(self.reader, member)

        with self.open(split, task, reject) as archive:
            for member in files_in(archive):
                yield self._stretch(member.path, batches(member), member.wants)

    def _batches(self, split: Split, task: TaskContext, reject: Reject, wants: Wants) -> Iterator[Batch]:
        """Yield the batches of one split of a file that is no archive."""
        with self.open(split, task, reject) as source:
            if self.is_skipped(source):
                return
            source.wants = wants
            source.is_uncounted = self.needs_survey(split) and not self.settled
            if source.is_uncounted and task.attempt.id == IN_THE_DEBUGGER:  # The user can look at the key.
                source.count_earlier_lines()
            if wants.spares_objects:
                source.chunk_bytes = LARGE_CHUNK_BYTES
            if not split.whole and self.can_share(split.file):
                yield from Share(source).batches(self.reader)
                return
            # The first split reads the whole of such a file, and the others read nothing.
            if self.is_indivisible(source):
                if split.start:
                    return
                source.split = Split(split.file, 0, split.file.size_bytes)
            yield from batches_of(self.reader, source)

    def is_skipped(self, source: Source) -> bool:
        """Return whether a filter would drop all of a file's records, for what its folders say."""
        fields = self.folder_filter.dropping_fields(self.reader, source) if self.folder_filter else None
        return fields is not None and self.reader.lacks(source, fields)

    def is_indivisible(self, source: Source) -> bool:
        """Return whether a divided file turns out to be compressed. Its first split then stands for it."""
        return self.reader.unpack and not source.split.whole and bool(compression_in(source.head))

    @contextmanager
    def open(self, split: Split, task: TaskContext, reject: Reject) -> Iterator[Source]:
        """Open a split for the reader, and report any error inside as the reader's."""
        with (
            place_of(split.file.location).open_file(split.file, task) as stored,
            user_code("the reader", split.__str__, task),
        ):
            source = Source(
                split,
                stored,
                self.encoding,
                self.errors,
                task.begin,
                reject,
                task.stats,
                task.spills,
                self.integer_columns,
                partial(fetch, split.file, task),
            )
            if not self.reader.unpack:
                source.compression = None
            yield source
