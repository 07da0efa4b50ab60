"""How much memory data takes, judged from samples, so that no record pays for it."""

import functools
import gc
import os
import resource
import sys
import time
from collections.abc import Sequence
from itertools import islice
from sys import getsizeof
from typing import Any, Protocol

import psutil

MAX_BATCH_PAIRS = 768  # more would push the keys out of the processor's cache
LOOK_RECORDS = 32
_CHECK_EVERY_S = 0.007
_CHECK_EVERY_FAULTS = (1 << 20) // resource.getpagesize()
_CYCLES_EVERY_S = 0.05
_QUICK_S = 0.001  # too short a time to make much data
_COLLECT_FROM_BYTES = 4 << 20  # below this, spills are too many for a full collection each
_SLACK_BYTES = 8 << 20
_PYTHON_BYTES = 64 << 20
_PEAK_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_YOUNG_OBJECTS = 16
_SAMPLE = 8
_FLAT = frozenset({str, bytes, float})


def weigh(value: Any, depth: int = 6) -> int:
    """Roughly the bytes that keeping this value alive takes, beyond the pointer to it."""
    kind = type(value)
    if kind is int:
        return 0 if -5 <= value <= 256 else getsizeof(value) + 4
    if kind in _FLAT:
        return getsizeof(value) + 8
    if value is None or kind is bool:
        return 0
    size_bytes = getsizeof(value, 64) + 8
    if not depth or isinstance(value, type):
        return size_bytes
    if isinstance(value, tuple | list):
        return size_bytes + weigh_all(value, depth - 1)
    if isinstance(value, set | frozenset | dict):
        items = value.items() if isinstance(value, dict) else value
        sample = list(islice(items, _SAMPLE))
        return size_bytes + weigh_all(sample, depth - 1) * len(value) // max(1, len(sample))
    return size_bytes + weigh_all(gc.get_referents(value), depth - 1)


def weigh_all(values: Sequence[Any], depth: int = 6, sample: int = _SAMPLE) -> int:
    chosen = values[:: len(values) // sample + 1] if len(values) > sample else values
    total = 0
    for value in chosen:
        total += weigh(value, depth)
    return total and total * len(values) // len(chosen)


def _resident_bytes() -> int:
    return int(_process(os.getpid()).memory_info().rss)


def _resident_above(limit_bytes: float) -> int:
    """The process's size if it is above this, else 0. Its peak is far quicker to ask for."""
    if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _PEAK_UNIT_BYTES <= limit_bytes:
        return 0
    return size_bytes if (size_bytes := _resident_bytes()) > limit_bytes else 0


_process = functools.cache(psutil.Process)  # by id, since this module is loaded before the fork


class Pace:
    """How many pairs make a batch. It starts at one and grows while batches stay small beside the budget."""

    def __init__(self, budget_bytes: int, most: int = MAX_BATCH_PAIRS) -> None:
        self.limit, self._budget_bytes = 1, budget_bytes
        self._target_bytes, self._most = max(budget_bytes // 32, 1 << 16), most
        self._most_bytes, self._looked_at = 8 * self._target_bytes, 0.0

    def room(self, pairs: list[Any], per_record: int = 1) -> int:
        """How many more the batch can take before asking again. 0 once it is full, or if pairs have grown."""
        if len(pairs) >= self.limit:
            return 0
        before, self._looked_at = self._looked_at, time.monotonic()
        if self._looked_at - before > _QUICK_S and pairs and weigh(pairs[-1]) * len(pairs) > self._most_bytes:
            return 0
        return min(LOOK_RECORDS * per_record, self.limit - len(pairs))

    def passed(self, pairs: list[Any]) -> None:
        """Call with each batch once it has been dealt with. Empties it."""
        if pairs:
            pair_bytes = weigh(pairs[-1]) + 8
            self.limit = max(1, min(self.limit * 2, self._most, self._target_bytes // pair_bytes))
            pairs.clear()
        # The collector is off during a batch, where it would walk each live pair many times.
        if gc.get_count()[0] > _YOUNG_OBJECTS:
            gc.collect(0)
        _old_cycles.collect_if_due(self._budget_bytes)


class _OldCycles:
    """Garbage that outlived a batch, such as the parsed page that a mapper was yielding from."""

    def __init__(self) -> None:
        self._checked_at = self._due_at = self._due_bytes = 0.0

    def collect_if_due(self, budget_bytes: int) -> None:
        """Only past the budget, and then for a twentieth of the time unless the process keeps growing."""
        if (now := time.monotonic()) - self._checked_at < _CYCLES_EVERY_S:
            return
        self._checked_at = now
        if _resident_above(max(budget_bytes + _PYTHON_BYTES, self._due_bytes if now < self._due_at else 0)):
            before = sys.getallocatedblocks()
            gc.collect()
            on_the_living_s = (time.monotonic() - now) * sys.getallocatedblocks() / max(1, before)
            self._due_at, self._due_bytes = now + 20 * on_the_living_s, 1.25 * _resident_bytes()


_old_cycles = _OldCycles()


def spare_from_collector() -> None:
    """Move what was just loaded to the oldest generation. It is live, so walking it finds nothing."""
    gc.freeze()
    gc.unfreeze()


class Weighed(Protocol):
    size_bytes: int


class Budget:
    """Says when to spill: by the estimate, or when the process has grown by much more than was estimated."""

    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes = budget_bytes
        self._baseline_bytes: int | None = None
        self._checked_at, self._faults = time.monotonic(), 0

    def reset(self) -> None:
        """After a spill."""
        self._baseline_bytes = None
        if self.budget_bytes >= _COLLECT_FROM_BYTES:
            gc.collect()

    def exceeded(self, held: Weighed, beside_bytes: int = 0) -> bool:
        """Corrects the estimate if it was far too low, so that the spill is cut into small enough frames."""
        if self._baseline_bytes is None:
            self._baseline_bytes = _resident_bytes() - held.size_bytes
        elif self._may_have_grown():  # samples miss values that are rare and huge
            limit_bytes = self._baseline_bytes + self.budget_bytes + _SLACK_BYTES
            if resident_bytes := _resident_above(limit_bytes):
                held.size_bytes = max(held.size_bytes, resident_bytes - self._baseline_bytes)
        return held.size_bytes + beside_bytes > self.budget_bytes

    def _may_have_grown(self) -> bool:
        """Page faults tell at once. The clock is for huge pages, which make few."""
        faults, now = resource.getrusage(resource.RUSAGE_SELF).ru_minflt, time.monotonic()
        if faults - self._faults < _CHECK_EVERY_FAULTS and now - self._checked_at < _CHECK_EVERY_S:
            return False
        self._faults, self._checked_at = faults, now
        return True
