"""The search for a bad record, for mappers that take many records in one call.

A **bulk** is the records of one such call: a BatchMapper's batch, or a TableMapper's table.
"""

import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NoReturn

from framework.errors import TaskError
from mapreduce.config import Pair
from mapreduce.core.native import Collector
from mapreduce.tasks.calling.errors import NOT_A_RECORDS_FAULT, USER_ERRORS, end_if_spoilt, is_signal
from mapreduce.tasks.calling.gpu_errors import is_out_of_memory
from mapreduce.tasks.operators.base import MapOperator

_TOO_LARGE = "No single record fails like this. If the batch is too large, lower batch_size."
HALVED = "batches_halved"  # the statistic for the calls that have run out of memory


class _TooMany(Exception):
    """A call has run out of memory on these rows."""

    def __init__(self, rows: range) -> None:
        self.rows = rows


class BulkOperator(MapOperator):
    """Calls the mapper on a bulk of records, and after an error on halves of it, until one record is left.

    A subclass holds the present bulk. `rows` are always positions in that.
    """

    # Whether a bulk may fail only for its size, as a model's batch does that needs too much memory.
    _may_be_too_large = False
    _most_rows: int | None = None  # that one call gets, once more have been too many
    _first = 0  # the number that the guard has given to the bulk's first record

    @abstractmethod
    def _call(self, rows: range) -> Any:
        """Call the mapper on these records. What it returns may do its work only as it is emitted."""

    @abstractmethod
    def _call_to_the_end(self, rows: range) -> Any:
        """Call the mapper on these records, and let it do all of its work."""

    @abstractmethod
    def _emit(self, result: Any, out: Collector) -> Iterator[Any]:
        """Add a call's result to the collector, with pauses as in `fill`."""

    @abstractmethod
    def _place_of(self, rows: range) -> str:
        """Say where these records are."""

    @abstractmethod
    def _original(self, row: int) -> Pair:
        """Return one record as it was read."""

    @abstractmethod
    def _why_no_search(self, rows: range, error: BaseException) -> str | None:
        """Return None if a bad record may be looked for, and otherwise what to add to the error."""

    def _map_bulk(self, rows: range, out: Collector) -> Iterator[Any]:
        """Map a whole bulk into `out`. After an error, skip the bad records or fail the job at one."""
        runs: Iterable[tuple[range, Exception | None]] = [(rows, None)]
        if self._guard:
            self._first = self._guard.number(len(rows))
            runs = self._guard.runs(self._first, len(rows), self._original)
        for run, verdict in runs:
            if verdict:
                for row in run:
                    self._judge(range(row, row + 1), verdict)
            else:
                yield from self._map_fitting(run, out)
        self._bad.any_mapped |= len(rows) > 0

    def _guarded(self, rows: range, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function that maps these records."""
        if not self._guard:
            return function(*arguments)
        return self._guard.call(self._first + rows.start, len(rows), function, *arguments)

    def _map_fitting(self, rows: range, out: Collector) -> Iterator[Any]:
        """Map these records, in as many calls as memory requires."""
        map_part = self._map_skipping if self._bad.may_skip else self._map_all
        while True:
            part = rows[: self._most_rows]
            try:
                yield from map_part(part, out)
            except _TooMany as too_many:
                self._most_rows = len(too_many.rows) // 2
                rows = range(too_many.rows.start, rows.stop)
                self._task.stats[HALVED] += 1
                continue
            rows = rows[len(part) :]
            if not rows:
                return

    def _map_all(self, rows: range, out: Collector) -> Iterator[Any]:
        """Map these records or fail the job. The pairs stream out, since after an error none counts."""
        has_begun = False
        try:
            result = self._all_or_nothing.result_of(self._call_to_first_pair, rows)
            has_begun = True
            yield from self._emit(result, out)
        except BaseException as error:
            if not has_begun:
                self._check_size(rows, error)
            self._check_searchable(rows, error)
            self._blame_a_record(rows, error)

    def _call_to_first_pair(self, rows: range) -> Any:
        """Call the mapper, and let a generator run until it has a pair. A model has done its work by then."""
        result = self._call(rows)
        return chain(list(islice(result, 1)), result) if isinstance(result, Iterator) else result

    def _check_size(self, rows: range, error: BaseException) -> None:
        """Raise `_TooMany` if a call that has emitted nothing has run out of memory, and can be halved."""
        may_halve = self._may_be_too_large and len(rows) > 1 and self._why_no_search(rows, error) is None
        if may_halve and is_out_of_memory(error):
            traceback.clear_frames(error.__traceback__)  # They hold whatever the call had allocated.
            raise _TooMany(rows) from None

    def _judge(self, rows: range, error: BaseException) -> None:
        """Skip a single record on which the mapper has failed, or fail the job at it."""
        self._bad.failed(self._place_of(rows), error, self._original(rows.start), rows.start)

    def _map_skipping(self, rows: range, out: Collector) -> Iterator[Any]:
        """Map all but the bad records. A call that fails leaves neither pairs nor counts."""
        try:
            result = self._all_or_nothing.result_of(self._call_to_the_end, rows)
        except BaseException as raised:
            error = raised
        else:
            try:
                yield from self._emit(result, out)
            except USER_ERRORS as raised:  # Some pairs are out already, so there is no second try.
                self._fail(rows, raised)
            return
        self._check_size(rows, error)
        self._check_searchable(rows, error)
        if len(rows) == 1:
            self._judge(rows, error)
            return
        skipped = self._bad.skipped
        for half in _halves(rows):
            yield from self._map_skipping(half, out)
        # Neither half had a bad record, so only the bulk's size could excuse the error.
        if self._bad.skipped == skipped and not self._may_be_too_large:
            self._fail(rows, error)

    def _blame_a_record(self, rows: range, error: BaseException) -> None:
        """Fail the job at the first record that causes the error, if there is one."""
        suspects, their_error = rows, error
        while len(suspects) > 1:
            for half in _halves(suspects):
                # A half may fail only for being small, so it must fail in the same way.
                half_error = self._error_of(half)
                if half_error is not None and type(half_error) is type(error):
                    suspects, their_error = half, half_error
                    break
            else:
                self._fail(rows, error, _TOO_LARGE if self._may_be_too_large else "")
        self._judge(suspects, their_error)

    def _error_of(self, rows: range) -> BaseException | None:
        """Call the mapper on these records only to see whether it fails, and return the error if so."""
        try:
            self._all_or_nothing.result_of(self._call_to_the_end, rows)
        except BaseException as error:
            if is_signal(error):
                raise
            return error
        self._bad.any_mapped |= len(rows) > 0
        return None

    def _check_searchable(self, rows: range, error: BaseException) -> None:
        """End the task unless a bad record among these may be the cause of the error."""
        if is_signal(error):
            raise error
        end_if_spoilt(error, self._task)
        if isinstance(error, NOT_A_RECORDS_FAULT):
            self._fail(rows, error)
        if (reason := self._why_no_search(rows, error)) is not None:
            self._fail(rows, error, reason)

    def _fail(self, rows: range, error: BaseException, addition: str = "") -> NoReturn:
        message = self._bad.described(self._place_of(rows), error)
        raise TaskError(f"{message}\n{addition}" if addition else message) from error


def _halves(rows: range) -> list[range]:
    return [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
