"""Saves the results of a slow mapper's calls, and replays those that an earlier run has saved.

To the mapper that is as if its task had been cut in two, so only those whose input may be cut anywhere take
part. A run that is not resumed gives the same with or without it.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from framework.executor.context import TaskContext
from mapreduce.config import Pair
from mapreduce.context import Context, count_into, counts_of
from mapreduce.core.errors import Unpicklable, iterate_pairs
from mapreduce.core.native import Loop, PairList
from mapreduce.core.pickling import dumps, loads
from mapreduce.storage.digests import digest_of_record
from mapreduce.tasks.reuse.savepoints import Entry, Savepoint

# A mapper counts as slow while saving takes no more than this share of its calls' time, after a short trial.
SAVING_SHARE, TRIAL_S = 0.02, 0.05
MOST_BYTES, MOST_PAIRS = 16 << 20, 100_000  # A call that gives more is not held in memory to be saved.
REPLAYED = "records_replayed"


class Mark(NamedTuple):
    """Tells one call from all others of its step and task."""

    number: int  # of its first record
    records: int
    digest: bytes


class Outcome(NamedTuple):
    pairs: Sequence[Pair]
    counts: dict[str, Any]


class Replay:
    """Saves and replays the calls of one step in one task."""

    def __init__(self, savepoint: Savepoint, step: int, task: TaskContext) -> None:
        self._savepoint, self._step, self._task = savepoint, step, task
        self._entries = savepoint.earlier_entries(step)
        self._next_saved = next(self._entries, None)
        self._is_saving = True
        self._spare_s = TRIAL_S  # how much more time may go on saving
        self._needs_setup = False  # The last call was replayed.

    @property
    def is_over(self) -> bool:
        """Whether it will neither save nor replay any more."""
        return not (self._is_saving or self._next_saved or self._needs_setup)

    def mark(self, number: int, records: int, content: Any) -> Mark | None:
        """Return the mark of a call that is about to be made, or None if it needs or can have none."""
        if self.is_over:
            return None
        began_at = time.thread_time()
        try:
            mark = Mark(number, records, digest_of_record(content))
        except Exception:
            self._is_saving, self._next_saved = False, None
            return None
        if not self._next_saved:
            self._spare_s -= time.thread_time() - began_at
        return mark

    def earlier(self, mark: Mark) -> Outcome | None:
        """Return what the call gave in an earlier run, if that was saved."""
        while self._next_saved and self._next_saved.number < mark.number:
            self._next_saved = next(self._entries, None)
        if not (
            self._next_saved
            and (self._next_saved.number, self._next_saved.digest) == (mark.number, mark.digest)
        ):
            return None
        self._task.stats[REPLAYED] += mark.records
        return Outcome(*loads(self._next_saved.result))

    def save(self, mark: Mark, outcome: Outcome, call_s: float) -> None:
        """Save what a call has given, unless the mapper has turned out to be quick."""
        began_at = time.thread_time()
        if not self._is_saving:
            return
        try:
            result = dumps(tuple(outcome))
        except Unpicklable:  # A writer may still take it.
            return
        is_wanted = self._savepoint.add(Entry(self._step, mark.number, mark.digest, result))
        if not self._next_saved:
            self._spare_s += SAVING_SHARE * call_s - (time.thread_time() - began_at)
        self._is_saving = is_wanted and self._spare_s >= 0

    def pairs_of(
        self, mark: Mark | None, call: Callable[[], Any], context: Context, set_up: Callable[[], None]
    ) -> Iterable[Pair] | None:
        """Replay a call, or make it. The mapper is set up anew where it has missed some records."""
        if mark and (outcome := self.earlier(mark)):
            self._needs_setup = True
            counts_of(context).update(outcome.counts)
            self.save(mark, outcome, 0)
            return outcome.pairs
        if self._needs_setup:
            self._needs_setup = False
            set_up()
        return self._saving(mark, call, context) if mark else call()

    def _saving(self, mark: Mark, call: Callable[[], Any], context: Context) -> Iterable[Pair]:
        began_at, total, counts = time.monotonic(), counts_of(context), Counter[str]()
        loop = Loop(held := PairList(MOST_BYTES, MOST_PAIRS))
        count_into(counts, context)
        try:
            result = call()
            loop.emit(rest := iterate_pairs([] if result is None else result))
            has_more = True
            while has_more and held.size_bytes < MOST_BYTES and held.pairs < MOST_PAIRS:
                has_more = loop.run()
        finally:
            count_into(total, context)
            total.update(counts)
        pairs = held.take()
        if has_more:
            return chain(pairs, rest)
        self.save(mark, Outcome(pairs, dict(counts)), time.monotonic() - began_at)
        return pairs
