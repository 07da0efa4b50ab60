"""Runs a BatchMapper, whose batches it fills across all of a task's files.

A **batch** here is the mapper's: `batch_size` records for one call. The reader gives records in batches of
its own, of any length. When a call fails, `BulkOperator` calls the mapper again on halves of the batch, to
find the bad record. `rows` are the positions in the batch that one call is given.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, cast

from mapreduce.config import BatchMapper, Pair
from mapreduce.context import LOST_PATHS, SEVERAL_PATHS, use_context
from mapreduce.core.errors import iterate_pairs
from mapreduce.core.native import Collector, Loop
from mapreduce.tasks.calling.errors import nowhere
from mapreduce.tasks.calling.holding import HeldRecords
from mapreduce.tasks.operators.bulk import BulkOperator

_NOT_COPIED = "The bad record was not looked for, since records that do not pickle cannot be mapped twice."


class BatchOperator(BulkOperator):
    """Calls `map_batch`. `setup` and `teardown` go around the task, since a batch may span its files."""

    _may_be_too_large = True  # A batch may fail only for its size, with no bad record in it.
    _held: HeldRecords
    _rows = range(0)  # the positions in `_held` that the latest call was given

    def fill(self, out: Collector) -> Iterator[None]:
        """Map all the records into `out`, and pause whenever that may be full."""
        self._hide_path()
        self._setup()
        size, records = self._batch_size(), self._held_records()
        while batch := list(islice(records, size)):
            self._held = HeldRecords(batch)
            self._hide_path()
            self._task.stats["batches"] += 1
            yield from self._map_bulk(range(len(batch)), out)
            self._count_read(len(batch))
            # Progress is how far the last record lies in the reader's present batch.
            self._task.reach(self._fraction_of(batch[-1].number + 1))
            # The mapper's own `parse` runs as the next batch is read, and may ask which file it is reading.
            self._show_path()
        self._hide_path()
        self._rows = range(0)
        self._context.paths = []
        yield from self._teardown(self._mapper, out, nowhere, self._task)
        self._task.stats["pairs_mapped"] += out.pairs

    def place(self, key: Any, origin: int) -> str:
        """Say where a pair came from. Only the records of the whole call are known."""
        return self._place_of(self._rows)

    def _hide_path(self) -> None:
        self._context._withhold("path", SEVERAL_PATHS)

    # `BulkOperator` calls the rest.

    def _call(self, rows: range) -> Any:
        """Call the mapper on these records of the batch."""
        self._rows = rows
        use_context(self._context)
        if self._has_lost_paths:
            self._context._withhold("paths", LOST_PATHS)
        else:
            self._context.paths = [record.path for record in self._held.records[rows.start : rows.stop]]
        map_batch = cast(BatchMapper, self._mapper).map_batch
        call = partial(self._replayed, map_batch, self._records_done + rows.start, len(rows))
        return self._guarded(rows, call, *self._held.copies_of(rows))

    def _call_to_the_end(self, rows: range) -> Any:
        """Call the mapper and list its pairs, so that a generator has raised any error by the return."""
        return self._all_or_nothing.listed(self._call, rows)

    def _emit(self, result: Any, out: Collector) -> Iterator[None]:
        """Add the pairs that a call has returned, and pause whenever `out` may be full."""
        loop = Loop(out)
        loop.emit(() if result is None else iterate_pairs(result))
        is_paused = True
        while is_paused:
            use_context(self._context)
            is_paused = loop.run()
            yield
            self._garbage.collect()

    def _place_of(self, rows: range) -> str:
        """Say where these records of the batch are."""
        return self._held.place_of(rows) if rows else ""

    def _original(self, row: int) -> Pair:
        return self._held.original(row)

    def _why_no_search(self, rows: range, error: BaseException) -> str | None:
        """Return why the bad record cannot be looked for, or None if it can."""
        return _NOT_COPIED if self._held.are_lost and len(rows) > 1 else None
