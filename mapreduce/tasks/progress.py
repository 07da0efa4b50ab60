"""What a task tells those who wait for it: how far it has come, and which keys weigh on it.

A **hot** key is one of the few that have a large share of a task's pairs.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Protocol

from framework.errors import printable
from framework.executor.context import PROGRESS_EVERY_S, TaskContext
from framework.plan import HotKey
from mapreduce.core.errors import short_repr

LONGEST_STRIDE = 1024  # the most records between two reports, unless they take under LEAST_GAP_S
LEAST_GAP_S = 0.001
HOT_KEYS = 3  # how many hot keys one task reports
# A key is counted if it has this many pairs in one of the sorter's tables, and one in so many of them all.
HOT_MIN_PAIRS = 100
HOT_ONE_IN = 20
KEY_CHARS = 60


class Pace:
    """Reports a Loop's progress: after each record while they are slow, and seldom while they are fast."""

    def __init__(self, reach: Callable[[float], None], fraction_of: Callable[[int], float]) -> None:
        self._reach, self._fraction_of = reach, fraction_of
        self._stride, self._called_at = 1, 0.0

    def __call__(self, records_done: int) -> int:
        """Report how far the loop has come, and return after how many records it should call again."""
        now = time.monotonic()
        gap_s, self._called_at = now - self._called_at, now
        if gap_s >= PROGRESS_EVERY_S / 2:
            self._stride = 1
        elif self._stride < LONGEST_STRIDE or gap_s < LEAST_GAP_S:
            self._stride *= 2
        self._reach(self._fraction_of(records_done))
        return self._stride


class Tally(Protocol):
    """Whatever knows how often each key has come, such as a sorter's table."""

    def census(self, least_pairs: int, one_in: int, /) -> tuple[int, Iterable[tuple[int, object, int]]]:
        """Return the number of all pairs, and the hash, key and number of pairs of each common key."""


class KeyCensus:
    """Counts a task's pairs, and finds its hot keys.

    A key's count lacks its pairs in any table in which it was rare.
    """

    def __init__(self, task: TaskContext) -> None:
        self.pairs = 0
        self._task = task
        self._counts: Counter[tuple[int, str]] = Counter()  # by hash too, as long keys may begin alike

    def add(self, tally: Tally) -> None:
        """Count one more table, and report the hottest keys so far."""
        pairs, common = tally.census(HOT_MIN_PAIRS, HOT_ONE_IN)
        self.pairs += pairs
        for digest, key, count in common:
            self._counts[digest, _shown(key)] += count
        hottest = self._counts.most_common(HOT_KEYS)
        self._task.grouped(self.pairs, tuple(HotKey(text, count) for (_, text), count in hottest))


def _shown(key: object) -> str:
    text = printable(short_repr(key))
    return text if len(text) <= KEY_CHARS else f"{text[:KEY_CHARS]}..."
