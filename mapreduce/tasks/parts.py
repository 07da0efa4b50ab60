"""Writing part files. They stay staged until the commit gives them their names."""

import io
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

import msgspec
from xxhash import xxh3_64

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.core.native import PairList
from mapreduce.formats.compression import EXTENSIONS, compressing
from mapreduce.formats.writer import PairBatch, Table, Unwritable, Writer, write_part
from mapreduce.storage.manifest import Part
from mapreduce.storage.output import Output
from mapreduce.tasks.emitted import Producer
from mapreduce.tasks.user_errors import USER_ERRORS, describe, heading, user_frames

BATCH_PAIRS = 1024


class Staged(msgspec.Struct, frozen=True):
    file: str
    label: int | bytes  # the part's number, or the name that the partitioner gave it
    extension: str
    size_bytes: int
    records: int
    xxh3: str
    table: Table | None

    def part(self, name: str) -> Part:
        return Part(name, self.size_bytes, self.records, self.xxh3)


@dataclass(frozen=True)
class Parts:
    """A Sink that writes the task's pairs as one part."""

    output: Output
    writer: Writer
    first_part: int = 0

    def consume(self, producer: Producer, task: TaskContext) -> None:
        self.write(self.first_part + task.attempt.task, producer, task)

    def write(self, label: int | str, producer: Producer, task: TaskContext) -> None:
        held, pairs = PairList(max(producer.budget_bytes // 32, 1 << 16), BATCH_PAIRS), PairBatch()

        passed = 0

        def batches() -> Iterator[PairBatch]:
            nonlocal pairs, passed
            for rows in producer.fill_or_pass(held, self.writer):
                if pairs := held.take():
                    yield pairs
                if rows:
                    passed += len(rows)
                    pairs = []
                    yield rows

        table = None

        def fill(stream: BinaryIO) -> int:
            nonlocal table
            remaining = batches()
            try:
                table = write_part(self.writer, remaining, stream, task.scratch)
            except Unwritable as error:
                place = producer.place(pairs[error.index][0], held.origin_of(error.index)) if pairs else ""
                raise TaskError(f"{heading(producer.phase, place)}\n{error}") from None
            except USER_ERRORS as error:
                if not user_frames(error):
                    raise
                raise TaskError(describe(error, "the writer", "", task)) from error
            for _ in chain.from_iterable(remaining):
                raise TaskError(f"Job failed: {type(self.writer).__name__} did not write every pair.")
            task.stats["records_written"] += held.pairs + passed
            return held.pairs + passed

        staged = write_staged(self.output, label, fill, task, self.writer.compression)
        hand_in(msgspec.structs.replace(staged, table=table), task)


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
    return Staged(name, tag, extension, measured.size_bytes, records, measured.digest.hexdigest(), None)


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
