"""Runs a Mapper over a task's records."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from operator import length_hint
from typing import Any

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.config import Mapper, overrides
from mapreduce.core.errors import iterate_pairs, short_repr
from mapreduce.core.native import Collector, Loop, PairList
from mapreduce.errors import facts_of, in_file, located
from mapreduce.formats.base.reader import Batch, lazy_batches
from mapreduce.formats.columns.origins import EMPTY_COPY, VALUE, Origins
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.errors import NOT_A_RECORDS_FAULT, cause, describe, is_signal, user_code
from mapreduce.tasks.calling.skipping import Allowance, all_or_nothing, doubt
from mapreduce.tasks.debugging.trial import FirstRecords
from mapreduce.tasks.feeds.files import Feed, FileFeed, Reject, StepFeed, Stretch
from mapreduce.tasks.operators.producer import Producer, attach_context, run_setup
from mapreduce.tasks.progress import Pace
from mapreduce.tasks.reuse.watch import Watch, sampling_watches

GROUPBY_BATCH_PAIRS = 1 << 16


class Mapped(Producer):
    _first = FirstRecords

    def __init__(
        self,
        mapper: Mapper,
        feed: Feed,
        task: TaskContext,
        budget_bytes: int,
        side_files: SideFiles,
        allowance: Allowance,
        phase: str,
        origins: Origins | None = None,
    ) -> None:
        super().__init__(phase, budget_bytes)
        self._mapper, self._feed, self._task, self._allowance = mapper, feed, task, allowance
        self._origins = origins  # if a table writer wants to know the columns
        self._context = attach_context(mapper, task, side_files)
        self._map = all_or_nothing(mapper.map, self._context, task) if allowance.limit else mapper.map
        self._batch: Batch | None = None
        self._has_mapped = False  # whether the mapper has got through any record without an error
        self._has_read = False  # whether records have been read that still wait for the mapper

    def fill(self, out: Collector) -> Iterator[None]:
        loop = Loop(out, self._map, watch=Pace(self._task, self._fraction_of))
        for stretch in self._stretches():
            self._context.path, self._batch = stretch.path, None
            with user_code("setup", self.path, self._task):
                run_setup(self._mapper)
            for batch in stretch.batches:
                self._batch = batch
                loop.call_on(batch.records)
                while self._run(loop):
                    yield
                    self._garbage.collect()
                yield
                self._garbage.collect()
                self._has_mapped |= loop.index >= 0
                if not isinstance(self._feed, StepFeed):  # Its records are not the job's input.
                    self._task.stats["records_read"] += loop.index + 1
            self._batch = None
            yield from self._teardown(self._mapper, out, self.path, self._task)
        self._task.stats["pairs_mapped"] += out.pairs

    def _stretches(self) -> Iterator[Stretch]:
        """Their records are those that the mapper gets."""

        def read(reject: Reject) -> Iterator[Stretch]:
            parses = overrides(self._mapper, "parse")
            for number, stretch in enumerate(self._feed.stretches(self._task, reject)):
                stretch = stretch._replace(batches=self._noting_origins(stretch.batches))
                if parses:
                    stretch = stretch._replace(batches=self._parsed(stretch))
                if number == 0:
                    for watch in sampling_watches():
                        stretch = stretch._replace(batches=_sampled(stretch.batches, watch))
                yield stretch

        if isinstance(self._feed, FileFeed) and self._feed.limit:
            return self._first(self._feed.limit, self._reject).of(read)
        return read(self._reject)

    def _noting_origins(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Pass on the batches, except one that only gives the columns of a file with no rows."""
        for batch in batches:
            if batch.table is None or len(batch.table):
                if self._origins:
                    self._note_origins(batch, self._origins)
                yield batch
            elif self._origins and self._copies():
                self._origins.add({(EMPTY_COPY, "schema"): bytes(batch.table.schema.serialize())})

    def _note_origins(self, batch: Batch, origins: Origins) -> None:
        origins.add({(VALUE, "name"): b""})  # This mapper's values are no column of a table.
        if batch.table is not None:
            from mapreduce.formats.parquet.originals import columns_of

            origins.add(columns_of(batch.table))

    def _copies(self) -> bool:
        return type(self._mapper) is Mapper

    def _fraction_of(self, records: int) -> float:
        """Of the present batch, and 0 if its length is unknown."""
        length = self._batch and (self._batch.length or length_hint(self._batch.records))
        return records / length if length else 0

    def _run(self, loop: Loop) -> bool:
        try:
            return loop.run()
        except BaseException as error:
            if is_signal(error):
                raise
            if loop.is_reading:
                with user_code("the reader", self.path, self._task):
                    raise
            self._has_mapped |= loop.index > 0
            self._failed(error, self._place_of(loop.index, key=loop.key))
            return True

    def _parsed(self, stretch: Stretch) -> Iterator[Batch]:
        at = _Place(None, 0)

        def lines() -> Iterator[Any]:
            for batch in stretch.batches:
                at.batch = batch
                for at.index, (_, line) in enumerate(batch.records):
                    yield line

        def records() -> Iterator[Any]:
            with user_code("parse", lambda: in_file(stretch.path, str(at)), self._task):
                yield from self._mapper.parse(lines())

        yield from lazy_batches(records(), lambda _: _Place(at.batch, at.index))

    def path(self) -> str:
        return in_file(self._context.path, "")

    def place(self, key: Any, origin: int) -> str:
        return self._place_of(origin)

    def _place_of(self, index: int, **facts: Any) -> str:
        if not self._batch:
            return self.path()
        if isinstance(records := self._batch.records, list) and index < len(records):
            facts["record"] = records[index][1]
        return in_file(self._context.path, self._batch.place(index), **facts)

    def _failed(self, error: BaseException, place: str) -> None:
        message = describe(error, self.phase, place, self._task)
        if isinstance(error, NOT_A_RECORDS_FAULT):
            raise TaskError(message) from error
        others_are_good = self._has_mapped and not isinstance(error, NameError)  # That is a slip in the code.
        self._allowance.spend(
            self._task, place, cause(error), message, error, others_are_good=others_are_good
        )
        if overrides(self._mapper, "teardown"):  # where a mapper that buffers records emits the last of them
            doubt(self._task, type(self._mapper).__name__)

    def _reject(self, place: str, reason: str) -> None:
        message = located(f"Job failed reading {place}\n{reason}", place)
        others_are_good = self._has_mapped or self._has_read or facts_of(place).get("follows_good", False)
        self._allowance.spend(self._task, place, reason, message, others_are_good=others_are_good)


def _sampled(batches: Iterable[Batch], watch: Watch) -> Iterator[Batch]:
    """Pass on the batches, and show the first record to the watch."""

    def showing(records: Iterator[Any]) -> Iterator[Any]:
        for first in islice(records, 1):
            watch.sample(first[1])
            yield first
        yield from records

    batches = iter(batches)
    for batch in islice(batches, 1):
        if not isinstance(batch.records, list):
            length = batch.length or length_hint(batch.records)
            batch = batch._replace(records=showing(iter(batch.records)), length=length)
        elif batch.records:
            watch.sample(batch.records[0][1])
        yield batch
    yield from batches


class _Place:
    """The last line that `parse` has taken."""

    def __init__(self, batch: Batch | None, index: int) -> None:
        self.batch, self.index = batch, index

    def __str__(self) -> str:
        return self.batch.place(self.index) if self.batch else ""


class Regrouped(Producer):
    """A mapper's pairs, as its `groupby` replaces them."""

    def __init__(self, mapped: Mapped, mapper: Mapper, task: TaskContext) -> None:
        super().__init__("groupby", mapped.budget_bytes)
        self._mapped, self._mapper, self._task = mapped, mapper, task

    def fill(self, out: Collector) -> Iterator[None]:
        held, loop = PairList(max(self.budget_bytes // 32, 1 << 16), GROUPBY_BATCH_PAIRS), Loop(out)
        for _ in self._mapped.fill(held):
            if pairs := held.take():
                with user_code("groupby", self._mapped.path, self._task):
                    loop.emit(_flattened(self._mapper.groupby(pairs)))
                yield from self._pauses(loop, "groupby", self._mapped.path, self._task)

    def place(self, key: Any, origin: int) -> str:
        return self._mapped.path()


def _flattened(grouped: Any) -> Iterator[Any]:
    if not isinstance(grouped, Mapping):
        return iterate_pairs(grouped)
    for key, values in grouped.items():
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"expected a list of values for {short_repr(key)}, but got {short_repr(values)}")
    return ((key, value) for key, values in grouped.items() for value in values)
