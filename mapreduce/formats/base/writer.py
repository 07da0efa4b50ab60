"""What a writer is."""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

from framework.errors import TaskError
from framework.executor.spills import Spills
from mapreduce.config import OutputFormat
from mapreduce.formats.base.overriding import comes_first
from mapreduce.formats.streams.compression import EXTENSIONS

PairBatch = list[tuple[Any, Any]]
BATCH_PAIRS = 512
AUTO = "auto"  # as `compression`: each input file's with `like_input`, and otherwise none


class Table(NamedTuple):
    """What the commit needs to know of a part that has rows and columns."""

    schema: bytes = b""  # Arrow's, if the columns have types
    codec: str = ""
    escaped_cells: int = 0
    header: bytes = b""  # a CSV file's first line


@dataclass
class Writing:
    """The part that a task is writing. It is no argument, since a subclass's `write` may stand in between."""

    spills: Spills
    table: Table | None = None  # what `super().write` has made


WRITING = ContextVar[Writing | None]("writing", default=None)


class Unwritable(Exception):
    """The pair at this index of the present batch has no form in the writer's format."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


class Writer(OutputFormat):
    """Turns the pairs of one part into bytes. Override `write`."""

    compression: str | None = None
    part_extension = ""
    _hides_manifest = False  # The writers in `compat` leave `_SUCCESS` empty, as Hadoop does.
    like_input = False
    keeps_compression = False

    def __init__(self, *, compression: str | None = AUTO, like_input: bool = False) -> None:
        if compression not in (AUTO, None, *EXTENSIONS):
            raise ValueError(f"compression must be one of {', '.join(EXTENSIONS)}, not {compression!r}")
        if type(like_input) is not bool:
            raise ValueError(f"like_input must be True or False, not {like_input!r}")
        self.compression = None if compression == AUTO else compression
        self.like_input, self.keeps_compression = like_input, compression == AUTO

    def extension_like(self, *, of_lines: bool) -> str:
        """With `like_input`, for a file that was or was not read as lines. If empty, it keeps its own."""
        return self.part_extension

    def write(self, pairs: Iterator[tuple[Any, Any]], stream: BinaryIO) -> None:
        if type(self).write_batches is Writer.write_batches:
            raise NotImplementedError(f"{type(self).__name__} defines no write()")
        remaining, batch = iter(pairs), PairBatch()

        def batches() -> Iterator[PairBatch]:
            while taken := list(islice(remaining, BATCH_PAIRS)):
                batch[:] = taken
                yield batch

        try:
            table = self.write_batches(batches(), stream)
        except Unwritable as error:  # its index means nothing to the task, whose batches are others
            key = f" the key {batch[error.index][0]!r:.120}" if batch else ""
            raise TaskError(f"Job failed writing{key}\n{error}") from None
        if writing := WRITING.get():
            writing.table = table

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> Table | None:
        """A batch is never empty, and is emptied once the next is taken.

        The bytes must not depend on where batches begin and end, which varies with the memory budget.
        """
        last: PairBatch = []

        def pairs() -> Iterator[tuple[Any, Any]]:
            for pair in chain.from_iterable(batches):
                last[:] = [pair]
                yield pair

        try:
            self.write(pairs(), stream)
        except Exception as error:
            if last:
                error.add_note(f"The last pair that the writer took has the key {last[0][0]!r:.120}.")
            raise
        return None


def write_part(
    writer: Writer, batches: Iterator[PairBatch], stream: BinaryIO, spills: Spills
) -> Table | None:
    token = WRITING.set(writing := Writing(spills))
    try:
        if not comes_first(writer, "write", "write_batches"):
            return writer.write_batches(batches, stream)
        Writer.write_batches(writer, batches, stream)
        return writing.table
    finally:
        WRITING.reset(token)
