"""The base class of writers, and `write_part`, which a task calls to write one file with a writer."""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypedDict

from framework.errors import TaskError
from framework.executor.spills import Spills
from mapreduce.config import OutputFormat
from mapreduce.formats.base.overriding import comes_first
from mapreduce.formats.streams.compression import EXTENSIONS
from mapreduce.sizes import parse_size
from mapreduce.storage import open_output
from mapreduce.storage.client import StorageClient
from mapreduce.storage.output import Output, OutputRequest

if TYPE_CHECKING:
    from mapreduce.core.leaves.evaluator import Speller

PairBatch = list[tuple[Any, Any]]
BATCH_PAIRS = 512
AUTO = "auto"  # As `compression`, it means that of each input file with `like_input`, and otherwise none.


class Table(NamedTuple):
    """Holds what the commit needs to know of a part that has rows and columns."""

    schema: bytes = b""  # Arrow's, if the columns have types
    codec: str = ""  # the compression inside a Parquet or Arrow file
    escaped_cells: int = 0  # how many CSV cells were escaped, since a spreadsheet would run them as formulas
    header: bytes = b""  # a CSV file's first line
    is_ipc: bool = False  # Its typed columns are in Arrow's own format, and not in Parquet.


@dataclass
class Writing:
    """Holds what passes between a task and `write_batches`, for the part that is being written.

    It is a context variable and not an argument, since a subclass's `write` may stand in between.
    """

    spills: Spills
    table: Table | None = None  # what `super().write` has made


WRITING = ContextVar[Writing | None]("writing", default=None)


class Unwritable(Exception):
    """Says that the pair at this index of the present batch cannot be written in the writer's format."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


class PartKeywords(TypedDict, total=False):
    """The keywords by which any writer is told where to begin a new part."""

    part_size: int | str | None
    part_records: int | None


class Writer(OutputFormat):
    """Turns the pairs of one part into bytes. Override `write`."""

    compression: str | None = None
    part_extension = ""
    _hides_manifest = False  # The writers in `compat` leave `_SUCCESS` empty, as Hadoop does.
    like_input = False  # whether each input file gets an output file of its own
    keeps_compression = False  # With `like_input`, each output is compressed as its input is.
    part_bytes: int | None = None
    part_records: int | None = None

    def __init__(
        self,
        *,
        compression: str | None = AUTO,
        like_input: bool = False,
        part_size: int | str | None = None,
        part_records: int | None = None,
    ) -> None:
        if compression not in (AUTO, None, *EXTENSIONS):
            raise ValueError(f"compression must be one of {', '.join(EXTENSIONS)}, not {compression!r}")
        if type(like_input) is not bool:
            raise ValueError(f"like_input must be True or False, not {like_input!r}")
        if part_records is not None and (type(part_records) is not int or not 0 < part_records < 1 << 63):
            raise ValueError(f"part_records must be a whole number from 1, not {part_records!r}")
        if (part_size is not None) + (part_records is not None) + like_input > 1:
            raise ValueError("part_size, part_records and like_input each say where a part ends. Choose one.")
        self.part_bytes = None if part_size is None else parse_size(part_size, "part_size")
        self.part_records = part_records
        self.compression = None if compression == AUTO else compression
        self.like_input = like_input
        self.keeps_compression = compression == AUTO

    def for_folder(self, folder: str, client: StorageClient) -> "Writer":
        """Return the writer that a job is to use there. One for a table takes that table's columns."""
        return self

    def claim(self, request: OutputRequest, client: StorageClient) -> Output:
        """Check that a job may write a folder, and return its claim on it."""
        return open_output(request, client)

    def extension_like(self, *, of_lines: bool) -> str:
        """Return the extension of an output under `like_input`, or "" if it is to have its input's.

        `of_lines` says whether that input was read as lines.
        """
        return self.part_extension

    def speller(self, first: tuple[Any, Any]) -> "Speller | None":
        """Return what writes a compiled function's pairs as this writer would, given a part's first pair.

        Its lines go straight to the stream. So the writer must write each batch before it takes the next.
        """
        return None

    def write(self, pairs: Iterator[tuple[Any, Any]], stream: BinaryIO) -> None:
        """Write the (key, value) pairs of one part to the stream."""
        if type(self).write_batches is Writer.write_batches:
            raise NotImplementedError(f"{type(self).__name__} defines no write()")
        # A subclass of a format that defines `write_batches` has called `super().write`.
        remaining = iter(pairs)
        batch: PairBatch = []

        def batches() -> Iterator[PairBatch]:
            while taken := list(islice(remaining, BATCH_PAIRS)):
                batch[:] = taken
                yield batch

        try:
            table = self.write_batches(batches(), stream)
        except Unwritable as error:  # Its index would mean nothing to the task, whose batches are others.
            key = f" the key {batch[error.index][0]!r:.120}" if batch else ""
            raise TaskError(f"Job failed writing{key}\n{error}") from None
        if writing := WRITING.get():
            writing.table = table

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> Table | None:
        """Write the pairs of one part, and describe it if it is a table. By default they go to `write`.

        A batch is never empty, and is emptied once the next is taken. The bytes must not depend on where
        batches begin and end, which varies with the memory budget.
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
    """Write one part, by way of the user's `write` if there is one. Describe it if it is a table."""
    writing = Writing(spills)
    token = WRITING.set(writing)
    try:
        if not comes_first(writer, "write", "write_batches"):
            return writer.write_batches(batches, stream)
        Writer.write_batches(writer, batches, stream)
        return writing.table
    finally:
        WRITING.reset(token)
