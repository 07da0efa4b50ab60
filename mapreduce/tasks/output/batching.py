"""Gives a writer a producer's pairs in batches, and names the record of any that it cannot write."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Collector, PairList
from mapreduce.formats.base.writer import PairBatch, Unwritable, Writer
from mapreduce.formats.columns.origins import ORIGINS, Origins
from mapreduce.formats.columns.table_writer import TableWriter
from mapreduce.tasks.calling.errors import heading
from mapreduce.tasks.producer import Producer

if TYPE_CHECKING:
    from mapreduce.core.leaves.evaluator import Speller

BATCH_PAIRS = 1024
FEW_PAIRS = 100  # So few are not worth a speller.
FOLDER_LINES_BYTES = 4 << 20  # the most that a speller gathers, so that each folder gets many lines at once
CREDIT_LINES = 1000  # Spelling for folders may cost so much at first.
CHUNK_COST_LINES = 4  # One chunk of a folder's lines costs about what spelling so many saves.


class Spelled(NamedTuple):
    """Lines that the core has made of some pairs, just as the writer would have."""

    text: bytes
    records: int


class SpelledByFolder(NamedTuple):
    """Lines that the core has made for some partition folders."""

    lines: list[Spelled]  # for each folder
    first_pairs: PairBatch  # the pair of each folder's first line
    first_bytes: list[int]  # the size of that line


class WriterBatches:
    """A producer's pairs in batches. It knows the present batch, so that an error can name its record.

    With `may_spell`, a compiled function's pairs may come as `Spelled` lines instead, or with
    `partition_by` as `SpelledByFolder`. The first pairs always come as objects, since the speller is made for
    the shape of the first.
    """

    def __init__(self, producer: Producer, writer: Writer, *, may_spell: bool = False) -> None:
        self._producer, self._writer = producer, writer
        self._most_bytes = max(producer.budget_bytes // 32, 1 << 16)
        self._held = PairList(self._most_bytes, BATCH_PAIRS)
        self.origin_of = self._held.origin_of  # gives the record that a pair of the present batch came from
        self._pairs = PairBatch()
        self._is_reordered = False
        self._may_spell = may_spell
        self._speller: Speller | None = None
        self._first_pair: tuple[Any, Any] | None = None  # It gives the part its columns.
        self._saved_lines = CREDIT_LINES  # what spelling for folders has saved
        self._has_folders = isinstance(writer, TableWriter) and bool(writer.partition_by)
        self.copy: Collector | None = None  # It gets the pairs that are spelled, and so are in no batch.

    def __iter__(self) -> Iterator[Any]:
        """Yield what the producer has made by each of its pauses, in the order in which it was made.

        First come the speller's lines. Then comes a list of pairs, since after one pair that the speller
        cannot spell it leaves all the rest. Last come any `ArrowRows` that the producer passes on.
        """
        for rows in self._producer.fill_for(self._held, self._writer):
            pairs = self._held.take()
            if self._speller:
                yield self._spelled(self._speller, is_due=bool(pairs or rows))
            if pairs:
                self._first_pair = self._first_pair or pairs[0]
                self._pairs = pairs
                yield pairs
            if rows:
                if self._first_pair is None:  # The rows give the part its columns, which no speller knows.
                    self.stop_spelling()
                self._pairs = []
                yield rows
            self._prepare_speller()
        if self._speller:
            yield self._spelled(self._speller, is_due=True)

    def stop_spelling(self) -> None:
        """Give all later pairs as objects. The speller must hold no lines, as when a batch has pairs."""
        self._may_spell = False

    def _prepare_speller(self) -> None:
        """Decide whether a speller gets the pairs up to the next pause, and tell the collector."""
        if not self._may_spell:
            self._speller = None
        elif self._speller is None and self._first_pair and self._held.pairs > FEW_PAIRS:
            self._speller = self._writer.speller(self._first_pair)
            if self._speller is None:  # The writer has none for pairs of this shape.
                self.stop_spelling()
        self._held.speller = self._speller
        if self._speller:
            self._speller.resume(self._held, self.copy)

    def _spelled(self, speller: "Speller", *, is_due: bool) -> Spelled | SpelledByFolder:
        """Take the speller's lines as a batch. They are due if something else must be written after them."""
        if self._has_folders:
            return self._spelled_by_folder(speller, is_due=is_due)
        if taken := speller.take():
            (lines,) = taken
            return Spelled(lines.text, lines.records)
        return Spelled(b"", 0)

    def _spelled_by_folder(self, speller: "Speller", *, is_due: bool) -> SpelledByFolder:
        """Take each folder's lines, or none while they may wait for more.

        Stop spelling once the folders have got so few lines at a time that it costs more than it saves.
        """
        is_full = speller.size_bytes >= min(self._most_bytes, FOLDER_LINES_BYTES)
        folders = speller.take() if is_due or is_full else []
        self._saved_lines += sum(folder.records - CHUNK_COST_LINES for folder in folders)
        if self._saved_lines < 0:
            self.stop_spelling()
        return SpelledByFolder(
            lines=[Spelled(folder.text, folder.records) for folder in folders],
            first_pairs=[folder.first_pair for folder in folders],
            first_bytes=[folder.first_bytes for folder in folders],
        )

    def follow(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Pass on the same pairs in another order, after which an error can name only their keys."""
        self._is_reordered = True
        for batch in batches:
            self._pairs = batch if isinstance(batch, list) else []
            yield batch

    @contextmanager
    def naming_the_record(self) -> Iterator[None]:
        """Turn the writer's refusal of a pair into the job's error."""
        try:
            yield
        except Unwritable as error:
            place = ""
            if self._pairs and self._is_reordered:
                place = f"the pair with the key {short_repr(self._pairs[error.index][0])}"
            elif self._pairs:
                place = self._producer.place(self._pairs[error.index][0], self.origin_of(error.index))
            raise TaskError(f"{heading(self._producer.phase, place)}\n{error}") from None


@contextmanager
def using_origins(step: int, task: TaskContext) -> Iterator[None]:
    """Let a table writer know the columns that a step's pairs were made from."""
    token = ORIGINS.set(Origins(step, task.agreed, task.earlier.agreed))
    try:
        yield
    finally:
        ORIGINS.reset(token)
