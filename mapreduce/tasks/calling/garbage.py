"""Runs Python's collector of cycles at a task's pauses, in place of after every few hundred new objects."""

import gc
import os
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LOOK_EVERY_S = 0.05
_PYTHON_BYTES = 48 << 20  # what the interpreter itself may take, on top of the budget
_PEAK_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_YOUNG_OBJECTS = 16


@contextmanager
def collector_at_pauses() -> Iterator[None]:
    """Keep Python's collector from running by itself, except after millions of new objects."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000, 1000, 1000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class Garbage:
    """Collects cycles at a task's pauses."""

    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        # Before this time, a full collection is made only if the process has grown past this size.
        self._due_at = self._due_bytes = 0.0
        # The first look waits too, or each short task in a large program would collect all of that program.
        self._looked_at = time.monotonic()

    def collect(self) -> None:
        """Collect young cycles, and old ones too if the process has outgrown its budget.

        Full collections get only a twentieth of the time, unless the process goes on growing.
        """
        if gc.get_count()[0] > _YOUNG_OBJECTS:
            gc.collect(0)
        if (now := time.monotonic()) - self._looked_at < _LOOK_EVERY_S:
            return
        self._looked_at = now
        most_bytes: float = self._budget_bytes + _PYTHON_BYTES
        if now < self._due_at:  # The last collection was recent, so only growth since then calls for another.
            most_bytes = max(most_bytes, self._due_bytes)
        if _is_larger_than(most_bytes):
            before = sys.getallocatedblocks()
            gc.collect()
            # Only the share of the time that went on surviving objects was wasted, so only that counts.
            on_the_living_s = (time.monotonic() - now) * sys.getallocatedblocks() / max(1, before)
            self._due_at, self._due_bytes = now + 20 * on_the_living_s, 1.25 * _resident_bytes()


def _is_larger_than(size_bytes: float) -> bool:
    """Return whether the process holds more than this. Its peak is far quicker to ask for, so is first."""
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _PEAK_UNIT_BYTES
    return peak_bytes > size_bytes and _resident_bytes() > size_bytes


def _resident_bytes() -> int:
    import psutil  # Most tasks never grow so large.

    return int(psutil.Process(os.getpid()).memory_info().rss)
