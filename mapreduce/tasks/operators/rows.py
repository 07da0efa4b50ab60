"""Runs a Mapper, which takes one record at a time."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from mapreduce.core.native import Collector, Loop
from mapreduce.errors import in_file
from mapreduce.formats.streams.wants import Wants
from mapreduce.tasks.calling.compiling import Compiling, Function, may_compile
from mapreduce.tasks.calling.errors import is_signal, user_code
from mapreduce.tasks.operators.base import MapOperator
from mapreduce.tasks.progress import Pace


class RowOperator(MapOperator):
    """Lets the core's loop call `map`, and steps in only at its pauses and errors."""

    def fill(self, out: Collector) -> Iterator[None]:
        """Map all the records into `out`, and pause whenever that may be full."""
        function = self._mapper.map
        prepared = cache(partial(self._prepared, function, out))
        for stretch in self._stretches():
            self._setup()
            # It comes after the first `setup`, since what that has made can be among the program's constants.
            compiling, loop, fields = prepared()
            wants = stretch.wants or Wants()
            wants.fields, wants.is_compiled = fields, compiling.is_compiled
            wants.keeps_types = self._settings.notes_origins
            for batch in stretch.batches:
                self._batch = batch
                loop.call_on(batch.records)
                is_paused = True
                while is_paused:
                    is_paused = self._run(loop)
                    yield
                    # At the end of a fused step's batch, the step before is about to collect garbage itself.
                    if is_paused or stretch.is_task_input:
                        self._garbage.collect()
                self._bad.any_mapped |= loop.index >= 0
                self._count_read(loop.index + 1)
                wants.is_compiled = compiling.is_compiled
            self._batch = None
            yield from self._teardown(self._mapper, out, self.path, self._task)
        self._task.stats["pairs_mapped"] += out.pairs

    def _prepared(self, function: Function, out: Collector) -> tuple[Compiling, Loop, frozenset[str] | None]:
        """Compile the function if that can be done. Return its loop too, and the fields that it needs."""
        compiling = Compiling(self._mapper, function, self._task, self.budget_bytes, is_reducer=False)
        fields = _fields_read(function)
        # A record that is skipped must leave neither pairs nor counts behind.
        if self._bad.may_skip:
            function = partial(self._all_or_nothing.result_of, self._all_or_nothing.listed, function)
        pace = Pace(self._task.reach, self._fraction_of)
        loop = compiling.loop(out, function, lends_values=self._settings.lends_values, watch=pace)
        return compiling, loop, fields

    def place(self, key: Any, origin: int) -> str:
        """Say where a pair came from. `origin` is the index of its record in the present batch."""
        return self._place_of(origin)

    def _run(self, loop: Loop) -> bool:
        """Run the loop up to a pause or a skipped record. Return False at the batch's end."""
        try:
            return loop.run()
        except BaseException as error:
            if is_signal(error):
                raise
            if loop.is_reading:
                with user_code("the reader", self.path, self._task):
                    raise
            self._bad.any_mapped |= loop.index > 0
            self._bad.failed(self._place_of(loop.index, key=loop.key), error)
            return True

    def _place_of(self, index: int, **facts: Any) -> str:
        """Say where the record at this index of the present batch is, and attach the record if possible."""
        if not self._batch:
            return self.path()
        records = self._batch.records
        if isinstance(records, list) and index < len(records):
            facts["record"] = records[index][1]
        return in_file(self._stretch.path, self._batch.place(index), **facts)


def _fields_read(function: Function) -> frozenset[str] | None:
    """Return the only fields of its records that need to be made for a mapper, if that is known."""
    if not may_compile(function):
        return None
    from mapreduce.analysis.fields import fields_read

    return fields_read(function, 1)
