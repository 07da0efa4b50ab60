"""Runs a Mapper, which takes one record at a time."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from mapreduce.config import Pair
from mapreduce.context import use_context
from mapreduce.core.native import Collector, Loop, PairList
from mapreduce.errors import in_file
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.streams.wants import Wants
from mapreduce.tasks.calling.compiling import Compiling, Function, may_compile
from mapreduce.tasks.calling.errors import is_signal, place_of_record, user_code
from mapreduce.tasks.feeds.steps import batch_of_pairs
from mapreduce.tasks.feeds.stretch import PAUSE
from mapreduce.tasks.operators.base import MapOperator
from mapreduce.tasks.progress import Pace
from mapreduce.tasks.wrappers.base import Wrapper

if TYPE_CHECKING:
    from mapreduce.tasks.operators.chains import Chain


class RowOperator(MapOperator):
    """Lets the core's loop call `map`, and steps in only at its pauses and errors."""

    _compiling: Compiling
    _function: Function
    _loop: Loop
    _original: Pair = None, None  # the latest record as it was read, if bad records are kept
    _first = 0  # the index in its batch of the first record that the loop was given
    _chain: "Chain | None" = None  # the one that begins with this mapper
    _feeder: "Chain | None" = None  # the one that ends with it, and has last added to its collector

    def fill(self, out: Collector) -> Iterator[None]:
        """Map all the records into `out`, and pause whenever that may be full."""
        try:
            yield from self._map_stretches(out)
        finally:
            # These refer back to the operator. In a cycle, the collector's memory would outlast the task.
            if self._chain:
                self._chain.close()
            vars(self).pop("_loop", None)
            self._chain = self._feeder = None

    def _map_stretches(self, out: Collector) -> Iterator[None]:
        prepare = cache(partial(self._prepare, self._mapper.map, out))
        for stretch in self._stretches():
            self._setup()
            wants = stretch.wants or Wants()
            # It comes after the first `setup`, since what that has made can be among the program's constants.
            wants.fields = prepare()
            wants.is_compiled = self._compiling.is_compiled
            # For a dataset, the plan has counted in the fields that the writer gets.
            wants.keeps_types = self._settings.origins_label is not None and not self._settings.is_dataset
            for batch in stretch.batches:
                if batch is PAUSE:
                    self._raise_any_chain_error()
                    yield
                    continue
                self._batch = batch
                yield from self._map_batch(batch)
                wants.is_compiled = self._compiling.is_compiled
                if stretch.earlier and not self._bad.may_skip:
                    stretch.earlier.follower = self
            self._batch = None
            yield from self._teardown(self._mapper, out, self.path, self._task)
        self._task.stats["pairs_mapped"] += out.pairs

    def _prepare(self, function: Function, out: Collector) -> frozenset[str] | None:
        """Make the loop, compiled if that can be done. Return the fields that the function needs."""
        self._compiling = Compiling(
            self._mapper,
            function,
            self._task,
            self.budget_bytes,
            is_reducer=False,
            is_guarded=bool(self._guard),
        )
        self._function, lends_values = function, self._settings.lends_values
        self._loop = self._compiling.loop(
            out, self._wrapped(function), lends_values=lends_values, watch=self._pace()
        )
        return self._fields_read(function)

    def _wrapped(self, function: Function) -> Function:
        """Return the function with all that the step's options put around it."""
        if self._guard:
            function = self._guard.around(function)
        # A record that is skipped must leave neither pairs nor counts behind.
        if self._bad.may_skip:
            function = partial(self._all_or_nothing.result_of, self._all_or_nothing.listed, function)
        if self._settings.allowance.are_kept:
            function = partial(self._remembering, PairList(0, 0), function)
        return function

    def _remembering(self, copier: PairList, function: Function, key: Any, value: Any) -> Any:
        """Call the function, having copied the record in case it turns out bad."""
        copier.add_pairs([(key, value)])
        (self._original,) = copier.take()
        return function(key, value)

    def _fields_read(self, function: Function) -> frozenset[str] | None:
        """Return the only fields of its records that need to be made, if that is known."""
        if not may_compile(function) or self._settings.allowance.are_kept:
            return None
        if isinstance(self._mapper, Wrapper):
            return self._settings.fields
        from mapreduce.analysis.fields import fields_read

        return fields_read(function, 1)

    def _pace(self) -> Pace:
        return Pace(self._reach, self._fraction_of)

    def _reach(self, fraction: float) -> None:
        self._task.reach(fraction)
        self._begin_replay_if_due()

    def _begin_replay_if_due(self) -> None:
        """Have the loop's calls go by way of a savepoint, once the task has one."""
        if self._savepoint and not self._compiling.is_compiled and self._replay_if_begun():
            self._loop.function = self._wrapped(self._map_by_replay)

    def _map_by_replay(self, key: Any, value: Any) -> Any:
        number = self._records_done + self._first + self._loop.index
        pairs = self._replayed(self._function, number, 1, key, value)
        if self._replay and self._replay.is_over:
            self._loop.function = self._wrapped(self._function)
        return pairs

    def _map_batch(self, batch: Batch) -> Iterator[None]:
        operators = self._compiled_from_here()
        if len(operators) > 1 and (chain := self._chain_of(operators)).can_take(batch.records):
            yield from self._map_in_chain(chain, operators[-1], batch)
            records = chain.records_taken
        else:
            yield from self._map(batch.records)
            records = self._loop.index + 1
        self._bad.any_mapped |= records > 0
        self._count_read(records)

    def _map(self, records: Iterable[tuple[Any, Any]], first: int = 0) -> Iterator[None]:
        """Map the records of the present batch from the index `first` on."""
        self._loop.call_on(records)
        self._first, is_paused = first, True
        while is_paused:
            is_paused = self._run()
            yield
            # At the end of a fused step's batch, the step before is about to collect garbage itself.
            if is_paused or self._stretch.is_task_input:
                self._garbage.collect()

    def _run(self) -> bool:
        """Run the loop up to a pause or a skipped record. Return False at the batch's end."""
        loop = self._loop
        use_context(self._context)
        try:
            return loop.run()
        except BaseException as error:
            if is_signal(error):
                raise
            if loop.is_reading:
                with user_code("the reader", self.path, self._task):
                    raise
            self._bad.any_mapped |= loop.index > 0
            index = self._first + loop.index
            self._bad.failed(self._place_of(index, key=loop.key), error, self._original, index)
            return True

    def _compiled_from_here(self) -> list["RowOperator"]:
        """Return this operator and its followers, up to the first that is not compiled."""
        if not self._compiling.is_compiled:
            return []
        later = self.follower._compiled_from_here() if isinstance(self.follower, RowOperator) else []
        return [self, *later]

    def _chain_of(self, operators: list["RowOperator"]) -> "Chain":
        """Return the chain of this operator and some of its followers."""
        from mapreduce.tasks.operators.chains import Chain

        if not self._chain or len(self._chain.mappers) != len(operators):
            if self._chain:
                self._chain.close()
            mappers = [operator._compiling for operator in operators]
            self._chain = Chain(mappers, operators[-1]._loop.out, self._task, self._pace(), self._input_of)
        return self._chain

    def _map_in_chain(self, chain: "Chain", last: "RowOperator", batch: Batch) -> Iterator[None]:
        for left in chain.pauses(batch.records):
            last._feeder = chain
            yield
            if left:
                yield from self._map(iter([left.record]), left.position)

    def _raise_any_chain_error(self) -> None:
        """Fail the job if the collector has refused a pair that a chain made for this mapper."""
        if not self._feeder or (error := self._feeder.error) is None:
            return
        if is_signal(error):
            raise error
        origin = self._loop.out.origin
        key, _ = self._feeder.source_of(origin)
        self._bad.failed(self._place_of(origin, key=key), error)

    def place(self, key: Any, origin: int) -> str:
        """Say where a pair came from. `origin` is its record's index in the present batch, or a chain's."""
        return self._place_of(origin)

    def _place_of(self, origin: int, **facts: Any) -> str:
        """Say where the record of this origin is, and attach the record if possible."""
        batch, index = self._batch, origin
        if self._feeder and self._feeder.has_made(origin):
            batch, index = batch_of_pairs([self._feeder.source_of(origin)]), 0
        if not batch:
            return self.path()
        if isinstance(batch.records, list) and index < len(batch.records):
            facts["record"] = batch.records[index][1]
        place = in_file(self._stretch.path, batch.place(index), **facts)
        if not self._settings.is_dataset or self._stretch.is_job_input:
            return place
        may_be_pruned = self._settings.fields is not None
        return place_of_record(place.facts.get("record"), self._input_of(origin), may_be_pruned=may_be_pruned)

    def input_place(self, origin: int) -> str:
        return self._input_of(
            origin if self._feeder and self._feeder.has_made(origin) else self._first + origin
        )

    def _input_of(self, origin: int) -> str:
        """Say which record of the job's input the one of this origin follows from, if that is known."""
        if self._feeder and self._feeder.has_made(origin):
            return self._feeder.input_place(origin)
        if self._stretch.is_job_input:
            return self._place_of(origin)
        return self._batch.source_of(origin) if self._batch and self._batch.source_of else ""
