"""Gives a writer a producer's pairs in batches, and names the record of any that it cannot write."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Collector, PairList
from mapreduce.formats.base.writer import PairBatch, Unwritable, Writer
from mapreduce.formats.columns.origins import ORIGINS, Origins
from mapreduce.tasks.calling.errors import heading
from mapreduce.tasks.producer import Producer

BATCH_PAIRS = 1024
FEW_PAIRS = 100  # So few are not worth a speller.


class Spelled(NamedTuple):
    """Lines that the core has made of some pairs, just as the writer would have."""

    text: bytes
    records: int


class WriterBatches:
    """A producer's pairs in batches. It knows the present batch, so that an error can name its record.

    With `may_spell`, a compiled function's pairs may come as `Spelled` lines instead.
    """

    def __init__(self, producer: Producer, writer: Writer, *, may_spell: bool = False) -> None:
        self._producer, self._writer = producer, writer
        self._held = PairList(max(producer.budget_bytes // 32, 1 << 16), BATCH_PAIRS)
        self.origin_of = self._held.origin_of  # gives the record that a pair of the present batch came from
        self._pairs = PairBatch()
        self._is_reordered = False
        self._may_spell = may_spell
        self.copy: Collector | None = None  # It gets the pairs that are spelled, and so are in no batch.

    def __iter__(self) -> Iterator[Any]:
        """Yield lists of pairs, any `Spelled` lines, and any `ArrowRows` that the producer has."""
        held, speller = self._held, None
        first: PairBatch | None = None  # the part's first pair, until the writer has been asked about it
        for rows in self._producer.fill_or_pass(held, self._writer):
            if speller:
                yield Spelled(*speller.take())
            if pairs := held.take():
                first = pairs[:1] if first is None else first
                self._pairs = pairs
                yield pairs
            if rows:
                first, self._pairs = [], []
                yield rows
            if first and self._may_spell and held.pairs > FEW_PAIRS:
                speller = held.speller = self._writer.speller(first.pop())
            if speller:
                speller.resume(held, self.copy)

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
