"""Writing part files. They stay staged until the commit gives them their names."""

import dataclasses
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.native import PairList
from mapreduce.formats.base.writer import PairBatch, Table, Unwritable, Writer, write_part
from mapreduce.formats.columns.hive import Cell, partition_of
from mapreduce.formats.columns.origins import ORIGINS, Origins
from mapreduce.formats.columns.table_writer import TableWriter
from mapreduce.formats.streams.compression import EXTENSIONS, compressing
from mapreduce.storage.manifest import Part
from mapreduce.storage.output import Output
from mapreduce.tasks.calling.errors import USER_ERRORS, describe, heading, user_frames
from mapreduce.tasks.operators.producer import Producer

BATCH_PAIRS = 1024


class Staged(msgspec.Struct, frozen=True):
    file: str
    label: int | bytes  # the part's number, or the name that the partitioner gave it
    extension: str
    size_bytes: int
    records: int
    xxh3: str
    table: Table | None
    compression: str | None = None
    folder: tuple[Cell, ...] = ()  # with `partition_by`
    path: str = ""  # with `like_input`, in place of all else that makes its name
    left_to_path: tuple[Cell, ...] = ()  # the columns that only the partition folders in `path` hold

    def part(self, name: str) -> Part:
        return Part(name, self.size_bytes, self.records, self.xxh3)


@dataclass(frozen=True)
class Parts:
    """A Sink that writes the task's pairs as one part."""

    output: Output
    writer: Writer
    first_part: int = 0
    step: int = -1  # the one whose map tasks have noted the origins of these pairs

    def consume(self, producer: Producer, task: TaskContext) -> None:
        self.write(self.first_part + task.attempt.task, producer, task)

    def write(self, label: int | str, producer: Producer, task: TaskContext) -> None:
        emitted, writer = _Emitted(producer, self.writer), self.writer
        if not (isinstance(writer, TableWriter) and writer.partition_by):
            with emitted.naming_the_record(), self._origins(task):
                hand_in(self._stage(label, emitted.batches(), writer.compression, task), task)
            return
        from mapreduce.tasks.output.folders import by_folder

        is_empty, budget_bytes = True, producer.budget_bytes // 2
        with emitted.naming_the_record(), self._origins(task):
            for folder, batches in by_folder(emitted.batches(), writer, budget_bytes, task.spills):
                is_empty = False
                staged = self._stage(label, emitted.follow(batches), writer.compression, task)
                hand_in(replace(staged, folder=folder), task)
            if is_empty:  # in case all tasks are, since a table needs a part
                hand_in(self._stage(label, iter(()), writer.compression, task), task)

    def write_as(self, path: str, compression: str | None, producer: Producer, task: TaskContext) -> None:
        emitted, parts = _Emitted(producer, self.writer), self
        batches, cells = emitted.batches(), set[Cell]()
        if isinstance(self.writer, TableWriter) and (folders := partition_of(path)):
            from mapreduce.tasks.output.folders import in_folders

            batches = in_folders(batches, self.writer, folders, cells)
            parts = dataclasses.replace(self, writer=self.writer.without_columns(folders))
        with emitted.naming_the_record(), self._origins(task):
            staged = parts._stage(0, batches, compression, task)
        hand_in(replace(staged, path=path, left_to_path=tuple(sorted(cells))), task)

    @contextmanager
    def _origins(self, task: TaskContext) -> Iterator[None]:
        token = ORIGINS.set(Origins(self.step, task.agreed, task.earlier.agreed))
        try:
            yield
        finally:
            ORIGINS.reset(token)

    def _stage(
        self, label: int | str, batches: Iterator[Any], compression: str | None, task: TaskContext
    ) -> Staged:
        table, records = None, 0

        def counted() -> Iterator[Any]:
            nonlocal records
            for batch in batches:
                records += len(batch)
                yield batch

        def fill(stream: BinaryIO) -> int:
            nonlocal table
            remaining = counted()
            try:
                table = write_part(self.writer, remaining, stream, task.spills)
            except Unwritable:
                raise
            except USER_ERRORS as error:
                if not user_frames(error):
                    raise
                raise TaskError(describe(error, "the writer", "", task)) from error
            for _ in remaining:
                raise TaskError(f"Job failed: {type(self.writer).__name__} did not write every pair.")
            task.stats["records_written"] += records
            return records

        staged = write_staged(self.output, label, fill, task, compression)
        return replace(staged, table=table, extension=self.writer.part_extension + staged.extension)


class _Emitted:
    """A producer's pairs in batches. It knows the present one, so that an error can name its record."""

    def __init__(self, producer: Producer, writer: Writer) -> None:
        self._producer, self._writer = producer, writer
        self._held = PairList(max(producer.budget_bytes // 32, 1 << 16), BATCH_PAIRS)
        self._pairs, self._is_sorted = PairBatch(), False

    def batches(self) -> Iterator[Any]:
        for rows in self._producer.fill_or_pass(self._held, self._writer):
            if pairs := self._held.take():
                self._pairs = pairs
                yield pairs
            if rows:
                self._pairs = []
                yield rows

    def follow(self, batches: Iterator[Any]) -> Iterator[Any]:
        """The same pairs in another order, so that only their keys are known."""
        self._is_sorted = True
        for batch in batches:
            self._pairs = batch if isinstance(batch, list) else []
            yield batch

    @contextmanager
    def naming_the_record(self) -> Iterator[None]:
        try:
            yield
        except Unwritable as error:
            place = ""
            if self._pairs and self._is_sorted:
                place = f"the pair with the key {short_repr(self._pairs[error.index][0])}"
            elif self._pairs:
                place = self._producer.place(self._pairs[error.index][0], self._held.origin_of(error.index))
            raise TaskError(f"{heading(self._producer.phase, place)}\n{error}") from None


def hand_in(staged: Staged, task: TaskContext) -> None:
    """The commit finds a task's parts in its block 0."""
    task.blocks.append(0, msgspec.msgpack.encode(staged))


def write_staged(
    output: Output,
    label: int | str | bytes,
    fill: Callable[[BinaryIO], int],
    task: TaskContext,
    compression: str | None = None,
) -> Staged:
    """`fill` writes the part and returns how many records it has."""
    task.stats["parts"] += 1
    name = f"{task.attempt.id}-{task.stats['parts']}"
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
