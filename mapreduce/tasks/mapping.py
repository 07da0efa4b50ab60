"""Runs a Mapper over a task's records."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import GeneratorType
from typing import Any

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.config import Mapper, overrides
from mapreduce.formats.reader import Batch, lazy_batches
from mapreduce.formats.writer import PairBatch
from mapreduce.shuffle.groups import flatten
from mapreduce.shuffle.memory import MAX_BATCH_PAIRS, Pace
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.emitted import (
    Producer,
    attach_context,
    check_shapes,
    first_unpicklable,
    iterate_pairs,
    run_setup,
)
from mapreduce.tasks.feeds import Feed, StepFeed, Stretch
from mapreduce.tasks.skipping import Allowance, all_or_nothing, doubt
from mapreduce.tasks.user_errors import cause, describe, is_signal, short_repr, user_code

GROUPBY_BATCH_PAIRS = 1 << 16


class Mapped(Producer):
    def __init__(
        self,
        mapper: Mapper,
        feed: Feed,
        task: TaskContext,
        budget_bytes: int,
        side_files: SideFiles,
        allowance: Allowance,
        phase: str,
    ) -> None:
        self._mapper, self._feed, self._task, self._allowance = mapper, feed, task, allowance
        self._context = attach_context(mapper, task, side_files)
        self._map = all_or_nothing(mapper.map, self._context, task) if allowance.limit else mapper.map
        self._groups = overrides(mapper, "groupby")
        self._own_phase = phase
        super().__init__(phase, Pace(budget_bytes, GROUPBY_BATCH_PAIRS if self._groups else MAX_BATCH_PAIRS))
        self._batch: Batch | None = None
        self._first = 0  # the index in `_batch` of the first record behind `_pairs`
        self._ends: list[int] = []  # for each record from that one on, the length of `_pairs` after it

    def __iter__(self) -> Iterator[PairBatch]:
        mapper = self._mapper
        for stretch in self._feed.stretches(self._task, self._reject):
            self._context.path, self._batch = stretch.path, None
            with user_code("setup", self._place, self._task):
                run_setup(mapper)
            for batch in self._parsed(stretch) if overrides(mapper, "parse") else stretch.batches:
                self._batch, self._first = batch, 0
                yield from self._map_batch(batch)
            self._batch = None
            with user_code("teardown", self._place, self._task):
                if (last := mapper.teardown()) is not None:
                    yield from self._drain(iterate_pairs(last))
            yield from self._flush()

    def _map_batch(self, batch: Batch) -> Iterator[PairBatch]:
        """The hot loop."""
        map_, pairs, ends, room_in, look_at = self._map, self._pairs, self._ends, self._pace.room, 1
        with user_code("the reader", lambda: self._context.path or "", self._task):
            for key, value in batch.records:
                try:
                    emitted = map_(key, value)
                    if type(emitted) is list:
                        pairs += emitted
                    elif emitted is not None:
                        emitted = emitted if type(emitted) is GeneratorType else iterate_pairs(emitted)
                        pairs += islice(emitted, look_at - len(pairs))
                        if len(pairs) == look_at:
                            yield from self._drain(emitted)
                except BaseException as error:
                    if is_signal(error):
                        raise
                    self._failed(error)
                ends.append(size := len(pairs))
                if size >= look_at:
                    if not (room := room_in(pairs, size // len(ends) or 1)):
                        yield from self._flush()
                    look_at = len(pairs) + (room or 1)
        yield from self._flush()

    def _flush(self) -> Iterator[PairBatch]:
        pairs, stats = self._pairs, self._task.stats
        if not isinstance(self._feed, StepFeed):  # whose records are not the job's input
            stats["records_read"] += len(self._ends)
        stats["pairs_mapped"] += len(pairs)
        if pairs and not self._groups:
            yield pairs
        elif pairs and (grouped := self._groupby(pairs)):
            self.phase = "groupby"
            yield grouped
            self.phase = self._own_phase
        self._first += len(self._ends)
        self._ends.clear()
        self._pace.passed(pairs)

    def _groupby(self, pairs: PairBatch) -> PairBatch:
        with self.placing():
            check_shapes(pairs)
        with user_code("groupby", lambda: self._context.path or "", self._task):
            grouped = self._mapper.groupby(pairs.copy())
            if not isinstance(grouped, Mapping):
                return list(iterate_pairs(grouped))
            for key, values in grouped.items():
                if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
                    raise TypeError(
                        f"expected a list of values for {short_repr(key)}, but got {short_repr(values)}"
                    )
            return flatten(grouped.items())

    def _parsed(self, stretch: Stretch) -> Iterator[Batch]:
        at = _Place(None, 0)

        def lines() -> Iterator[Any]:
            for batch in stretch.batches:
                at.batch = batch
                for at.index, (_, line) in enumerate(batch.records):
                    yield line

        def records() -> Iterator[Any]:
            with user_code("parse", lambda: f"{stretch.path or ''} {at}".strip(), self._task):
                yield from self._mapper.parse(lines())

        yield from lazy_batches(records(), lambda _: _Place(at.batch, at.index))

    def place(self, index: int) -> str:
        if self.phase == "groupby":
            return self._context.path or ""
        return self._place(bisect_right(self._ends, index))

    def _place_unpicklable(self) -> str:
        """The shuffle holds values for long, so the task is mapped again to see which record gave it."""
        if place := super()._place_unpicklable():
            return place
        self._task.stats.clear()  # or the same skips would be counted twice
        self._pairs.clear()
        self._ends.clear()
        with suppress(TaskError):  # this mapper cannot be run twice
            for pairs in self:
                if (index := first_unpicklable(pairs)) is not None:
                    return self.place(index)
        return ""

    def _place(self, record: int = 0) -> str:
        within = self._batch.place(self._first + record) if self._batch else ""
        return f"{self._context.path or ''} {within}".strip()

    def _failed(self, error: BaseException) -> None:
        place = self._place(len(self._ends))
        message = describe(error, self._own_phase, place, self._task)
        if isinstance(error, SystemExit | MemoryError | ImportError):  # not the record's fault
            raise TaskError(message) from error
        self._allowance.spend(self._task, place, cause(error), message)
        if overrides(self._mapper, "teardown"):  # where a mapper that buffers records emits the last of them
            doubt(self._task, type(self._mapper).__name__)

    def _reject(self, place: str, reason: str) -> None:
        self._allowance.spend(self._task, place, reason, f"Job failed reading {place}\n{reason}")


class _Place:
    """The last line that `parse` has taken."""

    def __init__(self, batch: Batch | None, index: int) -> None:
        self.batch, self.index = batch, index

    def __str__(self) -> str:
        return self.batch.place(self.index) if self.batch else ""
