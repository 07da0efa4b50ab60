"""Runs a Mapper, which takes one record at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from mapreduce.core.native import Collector, Loop
from mapreduce.errors import in_file
from mapreduce.tasks.calling.errors import is_signal, user_code
from mapreduce.tasks.operators.base import MapOperator
from mapreduce.tasks.progress import Pace


class RowOperator(MapOperator):
    """Lets the core's loop call `map`, and steps in only at its pauses and errors."""

    def fill(self, out: Collector) -> Iterator[None]:
        """Map all the records into `out`, and pause whenever that may be full."""
        function = self._mapper.map
        # A record that is skipped must leave neither pairs nor counts behind.
        if self._bad.may_skip:
            function = partial(self._all_or_nothing.result_of, self._all_or_nothing.listed, function)
        pace = Pace(self._task.reach, self._fraction_of)
        loop = Loop(out, function, lends_values=self._settings.lends_values, watch=pace)
        for stretch in self._stretches():
            self._setup()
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
            self._batch = None
            yield from self._teardown(self._mapper, out, self.path, self._task)
        self._task.stats["pairs_mapped"] += out.pairs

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
