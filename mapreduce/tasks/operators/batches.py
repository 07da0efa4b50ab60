"""Runs a BatchMapper: fills its batches across a task's files, and narrows a failure down to its record."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, NoReturn, cast

from framework.errors import TaskError
from mapreduce.config import BatchMapper
from mapreduce.core.errors import iterate_pairs
from mapreduce.core.native import Collector, Loop
from mapreduce.core.pickling import dumps, loads
from mapreduce.errors import in_file
from mapreduce.sizes import count_of
from mapreduce.tasks.calling.errors import NOT_A_RECORDS_FAULT, USER_ERRORS, describe, is_signal, user_code
from mapreduce.tasks.calling.skipping import all_or_nothing
from mapreduce.tasks.feeds.files import StepFeed
from mapreduce.tasks.operators.producer import run_setup
from mapreduce.tasks.operators.rows import Mapped

_NO_ONE_RECORD = "No single record fails like this. If the batch is too large, lower batch_size."
_NOT_COPIED = (
    "The bad record was not looked for, since records that do not pickle cannot be given to it twice."
)
_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None)})


class _Record(NamedTuple):
    key: Any
    value: Any
    path: str | None
    locate: Callable[[int], str]
    number: int  # within what the reader gave at once

    def __str__(self) -> str:
        return in_file(self.path, self.locate(self.number), key=self.key, record=self.value)


class _Originals:
    """A batch's records as they were read, for any call after the first."""

    def __init__(self, records: list[_Record]) -> None:
        self._places = {id(record): place for place, record in enumerate(records)}
        self._pairs = [(record.key, record.value) for record in records]
        self._is_first = True
        self._pickles: list[bytes] | Exception = []
        if not _IMMUTABLE.issuperset(map(type, chain.from_iterable(self._pairs))):
            try:
                self._pickles = list(map(dumps, self._pairs))
            except Exception as error:
                self._pickles = error

    @property
    def are_lost(self) -> bool:
        """Whether the mapper may have changed records of which there is no copy."""
        return isinstance(self._pickles, Exception)

    def of(self, records: list[_Record]) -> tuple[list[Any], list[Any]]:
        """Return these records' keys and values."""
        places = [self._places[id(record)] for record in records]
        if isinstance(self._pickles, list) and self._pickles and not self._is_first:
            pairs = [loads(self._pickles[place]) for place in places]
        else:
            pairs = [self._pairs[place] for place in places]
        self._is_first = False
        return [key for key, _ in pairs], [value for _, value in pairs]


class BatchMapped(Mapped):
    """`setup` and `teardown` go around the task, since a batch may hold records of any of its files."""

    _reading: str | None = None
    _present: Sequence[_Record] = ()
    _originals: _Originals

    def fill(self, out: Collector) -> Iterator[None]:
        mapper = cast(BatchMapper, self._mapper)
        del self._context.path
        with user_code("setup", str, self._task):
            run_setup(mapper)
            if type(size := mapper.batch_size) is not int or size < 1:
                raise ValueError(f"batch_size must be a whole number from 1, not {size!r}")
        records = self._records()
        while batch := list(islice(records, size)):
            vars(self._context).pop("path", None)
            self._task.stats["batches"] += 1
            self._originals = _Originals(batch)
            yield from self._skipping(batch, out) if self._allowance.limit else self._strict(batch, out)
            self._has_mapped = True
            if not isinstance(self._feed, StepFeed):  # Its records are not the job's input.
                self._task.stats["records_read"] += len(batch)
            self._task.reach(self._fraction_of(batch[-1].number + 1))
            self._context.path = self._reading
        vars(self._context).pop("path", None)
        self._present, self._reading, self._context.paths = (), None, []
        yield from self._teardown(mapper, out, str, self._task)
        self._task.stats["pairs_mapped"] += out.pairs

    def path(self) -> str:
        return in_file(self._reading, "")

    def place(self, key: Any, origin: int) -> str:
        if len(records := self._present) < 2:
            return str(records[0]) if records else ""
        return f"the batch of {count_of(len(records), 'record')} that begins at {records[0]}"

    def _records(self) -> Iterator[_Record]:
        for stretch in self._stretches():
            self._context.path = self._reading = stretch.path  # for `parse`
            for batch in stretch.batches:
                self._batch = batch
                with user_code("the reader", self.path, self._task):
                    for number, (key, value) in enumerate(batch.records):
                        self._has_read = True
                        yield _Record(key, value, stretch.path, batch.place, number)

    def _call(self, records: list[_Record], _: object = None) -> Any:
        """Call the mapper with new lists. It is free to change those, and the records in them."""
        self._present, self._context.paths = records, [record.path for record in records]
        keys, values = self._originals.of(records)
        return cast(BatchMapper, self._mapper).map_batch(keys, values)

    def _emit(self, pairs: Any, out: Collector) -> Iterator[None]:
        loop = Loop(out)
        loop.emit(() if pairs is None else iterate_pairs(pairs))
        is_paused = True
        while is_paused:
            is_paused = loop.run()
            yield
            self._garbage.collect()

    def _strict(self, records: list[_Record], out: Collector) -> Iterator[None]:
        """The pairs stream out, since after an error the job fails and none of them counts."""
        try:
            yield from self._emit(self._call(records), out)
            return
        except BaseException as raised:
            error = self._of_a_record(raised)
        whole = describe(error, self.phase, self.place(None, 0), self._task)
        while len(records) > 1:
            # A half may fail only for being small, so it must fail in the same way.
            tried = ((half, self._error_of(half)) for half in _halves(records))
            if not (found := next((each for each in tried if type(each[1]) is type(error)), None)):
                raise TaskError(f"{whole}\n{_NO_ONE_RECORD}") from error
            records, error = found[0], found[1] or error
        self._failed(error, str(records[0]))

    def _error_of(self, records: list[_Record]) -> BaseException | None:
        try:
            pairs = self._call(records)
            for _ in () if pairs is None else iterate_pairs(pairs):
                pass
        except BaseException as error:
            if is_signal(error):
                raise
            return error
        self._has_mapped = True
        return None

    def _skipping(self, records: list[_Record], out: Collector) -> Iterator[None]:
        """A call that fails leaves neither pairs nor counts, and its halves are then tried in turn."""
        call, waiting = all_or_nothing(self._call, self._context, self._task), [records]
        while waiting:
            some = waiting.pop()
            try:
                pairs = call(some, None)
            except BaseException as raised:
                error = self._of_a_record(raised)
                if len(some) > 1:
                    waiting += reversed(_halves(some))
                else:
                    self._failed(error, str(some[0]))
                continue
            try:
                yield from self._emit(pairs, out)
            except USER_ERRORS as error:  # Some are out already, so there is no second try.
                self._fail(error)

    def _of_a_record(self, error: BaseException) -> BaseException:
        """Returns the error if a bad record may be its cause, and otherwise ends the task."""
        if is_signal(error):
            raise error
        if isinstance(error, NOT_A_RECORDS_FAULT):
            self._fail(error)
        if self._originals.are_lost and len(self._present) > 1:
            message = describe(error, self.phase, self.place(None, 0), self._task)
            raise TaskError(f"{message}\n{_NOT_COPIED}") from error
        return error

    def _fail(self, error: BaseException) -> NoReturn:
        raise TaskError(describe(error, self.phase, self.place(None, 0), self._task)) from error


def _halves(records: list[_Record]) -> list[list[_Record]]:
    return [records[: len(records) // 2], records[len(records) // 2 :]]
