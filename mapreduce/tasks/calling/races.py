"""Runs some records both compiled and in Python, to see that the results agree and that compiling pays.

A **race** is a run of such records. One is held at a task's start, and further ones, ever more seldom, for as
long as the evaluator copies much between its values and Python's objects.

One pause, as for a collection of garbage, can put the evaluator behind. So it then gets a **rematch**, and
only that can be lost.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from types import GeneratorType
from typing import Any

from mapreduce.analysis.pure import is_inert, is_record
from mapreduce.context import Context, count_into

FIRST_RECORDS = 16
RACE_S = 0.005  # the most that one race takes, besides its last record
FIRST_COPIED_ITEMS = 100_000  # The second race comes after so many, and each later one after four times more.
SLOWER_BY, SLOWER_BY_S = 2, 0.002  # The clock is noisy, so being behind takes both of these.

Pairs = list[tuple[Any, ...]]


class Races:
    """Holds the races of one function in one task. The compiled loop calls it."""

    def __init__(
        self,
        function: Callable[[Any, Any], Any],
        contexts: Sequence[Context],
        counters: Counter[str],
        *,
        is_reducer: bool,
    ) -> None:
        self._function, self._is_reducer = function, is_reducer
        self._contexts, self._counters = contexts, counters
        self.items_until_next = FIRST_COPIED_ITEMS
        self._records_left: float = FIRST_RECORDS
        self._compiled_s = self._python_s = self._spent_s = self._record_began = 0.0
        self._is_rematch = False

    def is_on(self) -> bool:
        """Return whether the next record is to be run both ways."""
        return self._records_left > 0 and self._spent_s < RACE_S

    def begin_another(self) -> None:
        self.items_until_next *= 4
        self._begin(is_rematch=False)

    def _begin(self, *, is_rematch: bool) -> None:
        self._is_rematch, self._records_left = is_rematch, math.inf
        self._compiled_s = self._python_s = self._spent_s = 0.0

    def begin_record(self) -> None:
        self._record_began = _evaluator_time_s()

    def end_record(self) -> None:
        """Note that the evaluator has finished a record, or given up on it."""
        seconds = _evaluator_time_s() - self._record_began
        self._compiled_s += seconds
        self._spent_s += seconds

    def is_lost(self) -> bool:
        return self._is_rematch and self.is_behind()

    def is_behind(self) -> bool:
        return self._compiled_s > SLOWER_BY * self._python_s + SLOWER_BY_S

    def agrees(self, record: Callable[[], tuple[Any, Any]], pairs: Pairs, counts: Pairs) -> bool:
        """Return whether the real function gives and counts for a record what the program has."""
        counted, expected = Counter[str](), Counter[str]()
        for name, amount in counts:
            expected[name] += amount
        count_into(counted, *self._contexts)
        began = time.thread_time()
        try:
            given = self._pairs_of(*record())
            self._python_s += time.thread_time() - began
            return _are_the_same([given, dict(counted)], [pairs, dict(expected)])
        except Exception:
            return False
        finally:
            count_into(self._counters, *self._contexts)
            self._records_left -= 1
            self._spent_s += time.thread_time() - began
            if self.is_behind() and not self._is_rematch:
                self._begin(is_rematch=True)

    def _pairs_of(self, key: Any, value: Any) -> Pairs:
        result = self._function(key, value)
        if result is None:
            return []
        if self._is_reducer and not isinstance(result, GeneratorType):
            return [(key, result)]
        return list(map(tuple, result))


def _evaluator_time_s() -> float:
    """Return the thread's time, less what the first use of each pattern has cost, which does not recur."""
    from mapreduce.core.leaves.evaluator import translating_s

    return time.thread_time() - translating_s()


def _are_the_same(one: Any, other: Any) -> bool:
    """Return whether two values have the same types, order and digits. Unlike `==`, it tells 0 from -0.0."""
    if one is other or type(one) is not type(other):
        return one is other
    kind: type = type(one)
    if kind in (int, str, bytes):
        return bool(one == other)
    if isinstance(one, dict):
        return _are_the_same(list(one.items()), list(other.items()))
    if kind in (list, tuple, set, frozenset) or (isinstance(one, tuple) and is_record(kind)):
        return len(one) == len(other) and all(map(_are_the_same, one, other))
    if is_inert(kind):
        return repr(one) == repr(other)
    # The evaluator only passes any other class's objects on, and one that was unpickled twice is two.
    names = one.__dataclass_fields__ if is_record(kind) else ()
    return all(_are_the_same(getattr(one, name, None), getattr(other, name, None)) for name in names)
