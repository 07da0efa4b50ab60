"""Writes part files. They stay staged until the commit gives them their names.

A **staged** file is one that readers do not see yet. A task may also copy a small part's pairs into a block,
from which the commit can join several such parts into one.
"""

import dataclasses
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO, Literal

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.formats.base.writer import Table, Unwritable, Writer, write_part
from mapreduce.formats.columns.hive import Cell, partition_of
from mapreduce.formats.columns.table_writer import TableWriter
from mapreduce.formats.streams.compression import EXTENSIONS, compressing
from mapreduce.frozen import frozen
from mapreduce.storage.manifest import Part
from mapreduce.storage.output import Output
from mapreduce.tasks.calling.errors import USER_ERRORS, describe, user_frames
from mapreduce.tasks.output.batching import Spelled, WriterBatches, using_origins
from mapreduce.tasks.output.copies import PartCopy
from mapreduce.tasks.producer import Producer


class Staged(msgspec.Struct, frozen=True):
    """A part that waits for the commit."""

    file: str  # the name of the staged file
    label: int | bytes  # the part's number, or the name that the partitioner gave it
    extension: str
    size_bytes: int
    records: int
    xxh3: str
    table: Table | None  # what is known of its columns, if it has any
    compression: str | None = None
    folder: tuple[Cell, ...] = ()  # with `partition_by`, the value of each partition column
    path: str = ""  # with `like_input`, in place of all else that makes its name
    left_to_path: tuple[Cell, ...] = ()  # the columns that only the partition folders in `path` hold

    def part(self, name: str) -> Part:
        return Part(name, self.size_bytes, self.records, self.xxh3)


@frozen
class Parts:
    """A sink that writes a producer's pairs as one part, or as one in each partition folder."""

    output: Output
    writer: Writer
    step: int = 0  # the label under which map tasks have noted the origins of these pairs' columns
    copying: Literal["in order", "by group"] | None = None  # how a small part is copied, to be joined later

    def consume(self, producer: Producer, task: TaskContext) -> None:
        label = task.attempt.task if producer.name is None else producer.name
        for staged in self.stage(label, producer, task):
            hand_in(staged, task)

    def stage(self, label: int | str, producer: Producer, task: TaskContext) -> Iterator[Staged]:
        """Write the pairs, and yield each part that they make."""
        writer = self.writer
        emitted = WriterBatches(producer, writer, may_spell=True)
        batches = iter(emitted)
        # A lone reduce task's part has no others to be joined with, so it needs no copy.
        is_only_part = self.copying == "by group" and task.stage_tasks == 1
        if self.copying and not is_only_part:
            batches = PartCopy(producer, task, by_group=self.copying == "by group").passing(emitted)
        with emitted.naming_the_record(), using_origins(self.step, task):
            if not (isinstance(writer, TableWriter) and writer.partition_by):
                yield self._stage(label, batches, writer.compression, task)
                return
            from mapreduce.tasks.output.folders import by_folder

            is_empty = True
            folders = by_folder(
                batches, writer, producer.budget_bytes // 2, task.spills, emitted.stop_spelling
            )
            for folder, its_batches in folders:
                is_empty = False
                staged = self._stage(label, emitted.follow(its_batches), writer.compression, task)
                yield replace(staged, folder=folder)
            if is_empty:  # Every task may be empty, and a table needs at least one part.
                yield self._stage(label, iter(()), writer.compression, task)

    def write_as(self, path: str, compression: str | None, producer: Producer, task: TaskContext) -> None:
        """Write the pairs as the part that is to have this path."""
        folders = partition_of(path) if isinstance(self.writer, TableWriter) else None
        emitted, parts = WriterBatches(producer, self.writer, may_spell=not folders), self
        batches, cells = iter(emitted), set[Cell]()
        if isinstance(self.writer, TableWriter) and folders:
            from mapreduce.tasks.output.folders import in_folders

            batches = in_folders(batches, self.writer, folders, cells)
            parts = dataclasses.replace(self, writer=self.writer.without_columns(folders))
        with emitted.naming_the_record(), using_origins(self.step, task):
            staged = parts._stage(0, batches, compression, task)
        hand_in(replace(staged, path=path, left_to_path=tuple(sorted(cells))), task)

    def _stage(
        self, label: int | str, batches: Iterator[Any], compression: str | None, task: TaskContext
    ) -> Staged:
        """Have the writer write these batches as one staged part."""
        table, records = None, 0

        def counted(stream: BinaryIO) -> Iterator[Any]:
            nonlocal records
            for batch in batches:
                if type(batch) is Spelled:
                    records += batch.records
                    stream.write(batch.text)
                else:
                    records += len(batch)
                    yield batch

        def fill(stream: BinaryIO) -> int:
            nonlocal table
            remaining = counted(stream)
            with blaming_the_writer(task):
                table = write_part(self.writer, remaining, stream, task.spills)
            for _ in remaining:
                raise TaskError(f"Job failed: {type(self.writer).__name__} did not write every pair.")
            task.stats["records_written"] += records
            return records

        staged = write_staged(self.output, label, fill, task, compression)
        return replace(staged, table=table, extension=self.writer.part_extension + staged.extension)


@contextmanager
def blaming_the_writer(task: TaskContext) -> Iterator[None]:
    """Report an error in a writer of the user's as such."""
    try:
        yield
    except Unwritable:
        raise
    except USER_ERRORS as error:
        # An error with no frame of the user's is not the fault of a writer of theirs.
        if not user_frames(error):
            raise
        raise TaskError(describe(error, "the writer", "", task)) from error


def hand_in(staged: Staged, task: TaskContext) -> None:
    """Tell the commit of a part, by way of the task's block 0."""
    task.blocks.append(0, msgspec.msgpack.encode(staged))


def write_staged(
    output: Output,
    label: int | str | bytes,
    fill: Callable[[BinaryIO], int],
    task: TaskContext,
    compression: str | None = None,
) -> Staged:
    """Stage one part. `fill` writes its bytes, and returns how many records they are."""
    task.stats["parts"] += 1
    name = f"{task.run_id}-{task.stats['parts']}"
    with output.create(name, task) as file:
        measured = _Measured(file)
        with (
            io.BufferedWriter(measured, 1 << 18) as buffered,
            compressing(buffered, compression) if compression else nullcontext(buffered) as stream,
        ):
            records = fill(stream)
    task.stats["output_bytes"] += measured.size_bytes
    tag = label.encode(errors="surrogatepass") if isinstance(label, str) else label
    extension = EXTENSIONS[compression] if compression else ""
    digest = measured.digest.hexdigest()
    return Staged(name, tag, extension, measured.size_bytes, records, digest, None, compression)


class _Measured(io.RawIOBase):
    """Passes bytes on to a file, and takes their size and digest."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.digest, self.size_bytes = file, xxh3_64(), 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size_bytes

    def write(self, data: Any) -> int:
        self._file.write(data)
        self.digest.update(data)
        self.size_bytes += len(data)
        return len(data)
