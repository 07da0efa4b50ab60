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
    `partition_by` as `SpelledByFolder`.
    """

    def __init__(self, producer: Producer, writer: Writer, *, may_spell: bool = False) -> None:
        self._producer, self._writer = producer, writer
        self._most_bytes = max(producer.budget_bytes // 32, 1 << 16)
        self._held = PairList(self._most_bytes, BATCH_PAIRS)
        self.origin_of = self._held.origin_of  # gives the record that a pair of the present batch came from
        self._pairs = PairBatch()
        self._is_reordered = False
        self._may_spell = may_spell
        self._saved_lines = CREDIT_LINES  # what spelling for folders has saved
        self._has_folders = isinstance(writer, TableWriter) and bool(writer.partition_by)
        self.copy: Collector | None = None  # It gets the pairs that are spelled, and so are in no batch.

    def __iter__(self) -> Iterator[Any]:
        """Yield lists of pairs, any `Spelled` lines, and any `ArrowRows` that the producer has."""
        held, speller = self._held, None
        first = None  # the part's first pair, which gives its columns
        for rows in self._producer.fill_or_pass(held, self._writer):
            pairs = held.take()
            if speller:
                yield self._spelled(speller, is_due=bool(pairs or rows))
            if pairs:
                first = first or pairs[0]
                self._pairs = pairs
                yield pairs
            if rows:
                if first is None:  # The table has given the columns.
                    self.stop_spelling()
                self._pairs = []
                yield rows
            if self._may_spell and not speller and first and held.pairs > FEW_PAIRS:
                speller = self._writer.speller(first)
                if speller is None:
                    self.stop_spelling()
            if not self._may_spell:
                speller = None
            held.speller = speller
            if speller:
                speller.resume(held, self.copy)
        if speller:
            yield self._spelled(speller, is_due=True)

    def stop_spelling(self) -> None:
        """Give all later pairs as objects. The speller must hold no lines, as when a batch has pairs."""
        self._may_spell = False

    def _spelled(self, speller: "Speller", *, is_due: bool) -> Spelled | SpelledByFolder:
        """Take the speller's lines. Those of folders may wait for more, unless they are due."""
        if not self._has_folders:
            taken = speller.take()
            return Spelled(*taken[0][:2]) if taken else Spelled(b"", 0)
        is_full = speller.size_bytes >= min(self._most_bytes, FOLDER_LINES_BYTES)
        taken = speller.take() if is_due or is_full else []
        self._saved_lines += sum(records - CHUNK_COST_LINES for _, records, _, _ in taken)
        if self._saved_lines < 0:
            self.stop_spelling()
        return SpelledByFolder(
            lines=[Spelled(text, records) for text, records, _, _ in taken],
            first_pairs=[pair for _, _, pair, _ in taken],
            first_bytes=[size for _, _, _, size in taken],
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
