"""Runs a BatchMapper, whose batches it fills across all of a task's files.

A **batch** here is the mapper's: `batch_size` records for one call. The reader gives records in batches of
its own, of any length. When a call fails, `BulkOperator` calls the mapper again on halves of the batch, to
find the bad record. `rows` are the positions in the batch that one call is given.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple, cast

from mapreduce.config import BatchMapper
from mapreduce.context import LOST_PATHS, use_context
from mapreduce.core.errors import iterate_pairs
from mapreduce.core.native import Collector, Loop
from mapreduce.core.pickling import dumps, loads
from mapreduce.errors import in_file
from mapreduce.sizes import count_of
from mapreduce.tasks.calling.errors import nowhere, user_code
from mapreduce.tasks.operators.bulk import BulkOperator

_NOT_COPIED = "The bad record was not looked for, since records that do not pickle cannot be mapped twice."
_SEVERAL_PATHS = "a batch may hold records of several files: use context.paths, not context.path"
_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None)})


class _Record(NamedTuple):
    """A record of a batch, with what is needed to say where it came from."""

    key: Any
    value: Any
    path: str | None
    locate: Callable[[int], str]
    number: int  # its index in the reader's batch, which `locate` puts into words

    def __str__(self) -> str:
        return in_file(self.path, self.locate(self.number), key=self.key, record=self.value)


class _Originals:
    """Keeps a batch's records as they were read, for the repeated calls that search for a bad record.

    The mapper may change what it is given, so each call after the first gets copies.
    """

    def __init__(self, records: list[_Record]) -> None:
        self.are_lost = False  # The mapper may change them, and they could not be copied.
        self._pairs = [(record.key, record.value) for record in records]
        self._pickles: list[bytes] = []
        self._is_first_call = True
        kinds = {type(part) for pair in self._pairs for part in pair}
        if not kinds <= _IMMUTABLE:
            try:
                self._pickles = list(map(dumps, self._pairs))
            except Exception:
                self.are_lost = True

    def of(self, rows: range) -> tuple[list[Any], list[Any]]:
        """Return these records' keys and values, in new lists."""
        if self._pickles and not self._is_first_call:
            pairs = [loads(self._pickles[row]) for row in rows]
        else:
            pairs = self._pairs[rows.start : rows.stop]
        self._is_first_call = False
        return [key for key, _ in pairs], [value for _, value in pairs]


class BatchOperator(BulkOperator):
    """Calls `map_batch`. `setup` and `teardown` go around the task, since a batch may span its files."""

    _may_be_too_large = True  # A batch may fail only for its size, with no bad record in it.
    _records: list[_Record]
    _originals: _Originals
    _rows = range(0)  # the positions in `_records` that the latest call was given

    def fill(self, out: Collector) -> Iterator[None]:
        """Map all the records into `out`, and pause whenever that may be full."""
        self._hide_path()
        self._setup()
        size = cast(BatchMapper, self._mapper).batch_size
        with user_code("setup", nowhere, self._task):
            if type(size) is not int or size < 1:
                raise ValueError(f"batch_size must be a whole number from 1, not {size!r}")
        records = self._read()
        while batch := list(islice(records, size)):
            self._records, self._originals = batch, _Originals(batch)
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
        self._context._withhold("path", _SEVERAL_PATHS)

    def _read(self) -> Iterator[_Record]:
        """Yield the records of all the task's files."""
        for stretch in self._stretches():
            for batch in stretch.batches:
                self._batch = batch
                with user_code("the reader", self.path, self._task):
                    for number, (key, value) in enumerate(batch.records):
                        self._bad.any_read = True
                        yield _Record(key, value, stretch.path, batch.place, number)

    # `BulkOperator` calls the rest.

    def _call(self, rows: range) -> Any:
        """Call the mapper on these records of the batch."""
        self._rows = rows
        use_context(self._context)
        if self._has_lost_paths:
            self._context._withhold("paths", LOST_PATHS)
        else:
            self._context.paths = [record.path for record in self._records[rows.start : rows.stop]]
        return cast(BatchMapper, self._mapper).map_batch(*self._originals.of(rows))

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
        if not rows:
            return ""
        first = self._records[rows.start]
        if len(rows) == 1:
            return str(first)
        return f"the batch of {count_of(len(rows), 'record')} that begins at {first}"

    def _why_no_search(self, rows: range, error: BaseException) -> str | None:
        """Return why the bad record cannot be looked for, or None if it can."""
        return _NOT_COPIED if self._originals.are_lost and len(rows) > 1 else None
