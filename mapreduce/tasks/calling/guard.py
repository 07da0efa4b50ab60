"""Surrounds the calls of a function that may hang or end its process, so that its record can be named.

An ordinary task has no guard. One gets it after a crash, or if its step has `record_timeout`, a GPU or
concurrent calls. inquiry.py says how a record is found from the marks that a guard leaves in the trail.
"""

import signal
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from types import GeneratorType
from typing import Any, NoReturn

from framework.errors import Restart
from framework.executor.context import TaskContext
from framework.executor.trail import DEADLINE, begin_trail
from mapreduce.core.errors import Unpicklable
from mapreduce.storage.digests import digest_of_record
from mapreduce.tasks.calling.errors import Verdict, cause
from mapreduce.tasks.calling.gpu_errors import spoils_gpu
from mapreduce.tasks.calling.inquiry import (
    CLEARED,
    DIGEST,
    FIRST_ON_TRIAL,
    KIND,
    LANES,
    LATER_ON_TRIAL,
    RUNNING,
    WHO,
    Inquiry,
)

GRACE_S = 1.0  # A call that cannot be interrupted has this much more time before its process is ended.
_END = object()
_OF_TASKS = weakref.WeakKeyDictionary[TaskContext, "Guards"]()


class _Alarm(BaseException):
    """Interrupts a call whose time is up. `except Exception` does not catch it."""


class Guards:
    """Holds a task's trail and inquiry, and the guard of each of its operators."""

    def __init__(self, task: TaskContext, lanes: int) -> None:
        self.inquiry = Inquiry(task.assignment.interruptions)
        self.trail = begin_trail(task.scratch, LANES + 2 * lanes)
        self.by_operator: dict[int, Guard] = {}

    @classmethod
    def of(cls, task: TaskContext, lanes: int = 1) -> "Guards":
        if task not in _OF_TASKS:
            _OF_TASKS[task] = cls(task, lanes)
        return _OF_TASKS[task]

    def end_any_trial(self) -> None:
        """Have the task started again if it has only been trying its suspects."""
        if self.inquiry.trial:
            self.trail[WHO], self.trail[KIND] = -1, CLEARED
            raise Restart("its suspects have been tried")


def guard_of(
    task: TaskContext, step: int, timeout_s: float | None, *, is_reducer: bool = False, lanes: int = 0
) -> "Guard":
    """Return the guard of a step's mapper or reducer. With `lanes`, so many calls may be under way."""
    guards, who = Guards.of(task, lanes or 1), 2 * step + is_reducer
    if who not in guards.by_operator:
        if timeout_s:
            task.watch()
        guards.by_operator[who] = Guard(
            guards, who, timeout_s, is_reducer=is_reducer, lanes=lanes, may_restart=task.site.may_crash
        )
    return guards.by_operator[who]


class Guard:
    """Numbers one operator's records, marks the trail during each call, and limits its time."""

    def __init__(
        self,
        guards: Guards,
        who: int,
        timeout_s: float | None,
        *,
        is_reducer: bool,
        lanes: int,
        may_restart: bool,
    ) -> None:
        self.timeout_s, self.may_restart = timeout_s, may_restart
        self.records = 0  # how many have been numbered
        self._guards, self._inquiry, self._trail = weakref.proxy(guards), guards.inquiry, guards.trail
        self._who, self._is_reducer, self._is_concurrent = who, is_reducer, lanes > 0
        self.is_on_trial = self._inquiry.trial is not None and self._inquiry.trial.who == who
        self._free_lanes = list(range(LANES, len(self._trail), 2))
        self._lanes = len(self._free_lanes)
        self._digests: dict[int, int] = {}  # of the records on trial whose calls have yet to end, by number
        self._first_called: int | None = None

    def number(self, count: int) -> int:
        """Number the next so many records, and return the first's number."""
        self.records += count
        return self.records - count

    def runs(
        self, first: int, count: int, record_at: Callable[[int], Any]
    ) -> Iterator[tuple[range, Verdict | None]]:
        """Divide some records into runs: those that one call may get, and each culprit with its verdict.

        The runs are of positions from 0, for which `record_at` gives the record. A trial leaves most out.
        """
        if not (self.is_on_trial or self._inquiry.culprits):
            yield range(count), None
        elif self.is_on_trial:
            yield from self._runs_on_trial(first, count, record_at)
        else:
            verdicts = [self._verdict(_digest_of(record_at(row))) for row in range(count)]
            for verdict, grouped in groupby(range(count), verdicts.__getitem__):
                rows = list(grouped)
                yield range(rows[0], rows[-1] + 1), verdict

    def _runs_on_trial(
        self, first: int, count: int, record_at: Callable[[int], Any]
    ) -> Iterator[tuple[range, Verdict | None]]:
        # Concurrent calls are paid for, and those that were read earlier may still be under way.
        if not self._is_concurrent and first >= self._inquiry.end_of_trial():
            self._guards.end_any_trial()
        for row in range(count):
            if self._inquiry.is_tried(first + row, may_try_all=not self._is_concurrent):
                if not self._is_concurrent:
                    self._digests.clear()
                digest = self._digests[first + row] = _digest_of(record_at(row))
                yield range(row, row + 1), self._verdict(digest)

    def _verdict(self, digest: int) -> Verdict | None:
        reason = self._inquiry.culprits.get((self._who, digest))
        if reason is None:
            return None
        given = "key" if self._is_reducer else "record"
        return Verdict(f"{reason[0].upper()}{reason[1:]}, even when it was given only this {given}.")

    def around(self, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Return a guarded form of a function of one key and its value or values."""

        def guarded(key: Any, value: Any) -> Any:
            number = self.number(1)
            for _, verdict in self.runs(number, 1, lambda _: key if self._is_reducer else (key, value)):
                if verdict:
                    raise verdict
                return self.call(number, 1, function, key, value)
            return None

        return guarded

    def call(self, first: int, count: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function on the records with these numbers. The work of an iterator is guarded too."""
        began_at = time.monotonic()
        result = self._marked(first, count, 0, function, *arguments)
        if isinstance(result, GeneratorType if self._is_reducer else Iterator):
            return self._resumed(first, count, time.monotonic() - began_at, result)
        return result

    def _resumed(self, first: int, count: int, spent_s: float, items: Iterator[Any]) -> Iterator[Any]:
        while True:
            began_at = time.monotonic()
            if (item := self._marked(first, count, spent_s, next, items, _END)) is _END:
                return
            spent_s += time.monotonic() - began_at
            yield item

    def _marked(
        self, first: int, count: int, spent_s: float, function: Callable[..., Any], *arguments: Any
    ) -> Any:
        lane = self.begin(first, count)
        try:
            result = self.timed(function, *arguments, spent_s=spent_s)
        except BaseException as error:
            if self.may_restart and spoils_gpu(error):
                raise Restart(cause(error)) from None  # The lane stays marked.
            self.end(lane)
            raise
        self.end(lane)
        return result

    def begin(self, first: int, count: int) -> int:
        """Mark the trail for a call that is about to begin, and return its lane."""
        trail, lane = self._trail, self._free_lanes.pop()
        trail[lane], trail[lane + 1], trail[KIND] = first, count, RUNNING
        if self.is_on_trial:
            self._first_called = first if self._first_called is None else self._first_called
            trail[KIND] = FIRST_ON_TRIAL if first == self._first_called else LATER_ON_TRIAL
            trail[DIGEST] = self._digests.get(first, 0)
        trail[WHO] = self._who
        return lane

    def end(self, lane: int) -> None:
        self._free_lanes.append(lane)
        if len(self._free_lanes) == self._lanes:
            self._trail[WHO] = 0
        self._trail[lane + 1] = 0

    def timed(self, function: Callable[..., Any], *arguments: Any, spent_s: float = 0) -> Any:
        """Call a function in this thread, and raise TimeoutError if it outlasts the time that is left."""
        if self.timeout_s is None:
            return function(*arguments)
        left_s, began_at = max(self.timeout_s - spent_s, 1e-6), time.monotonic()
        self.expect_within(left_s)
        try:
            with _alarm_after(left_s):
                result = function(*arguments)
        except _Alarm as alarm:
            raise self.timeout_error().with_traceback(alarm.__traceback__) from None
        finally:
            self.expect_nothing()
        if time.monotonic() - began_at > left_s:
            raise self.timeout_error()
        return result

    def expect_within(self, seconds: float) -> None:
        """Have the process ended if it is still in a call after so long, and has not said this again."""
        self._trail[DEADLINE] = time.monotonic_ns() + int((seconds + GRACE_S) * 1e9)

    def expect_nothing(self) -> None:
        self._trail[DEADLINE] = 0

    def timeout_error(self) -> TimeoutError:
        return TimeoutError(f"the call took longer than record_timeout={self.timeout_s:g} s")


def _digest_of(record: Any) -> int:
    """Return the word by which a record is known in every process. One that has no digest gets 0."""
    with suppress(Unpicklable):
        return int.from_bytes(digest_of_record(record)[:7]) + 1
    return 0


@contextmanager
def _alarm_after(seconds: float) -> Iterator[None]:
    """Raise `_Alarm` inside once the time is up, if this is the one thread that gets signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier_handler = signal.signal(signal.SIGALRM, _ring)
    earlier_timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        try:
            signal.setitimer(signal.ITIMER_REAL, *earlier_timer)
        finally:
            signal.signal(signal.SIGALRM, earlier_handler)


def _ring(*_: object) -> NoReturn:
    raise _Alarm
