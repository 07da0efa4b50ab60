"""Spares a program the passes of Python's collector of cycles that only go through what we import.

A program's first job imports some hundred modules. Their objects are no garbage, but the collector would go
through them several times, which takes a tenth of a small job's time.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

START_OBJECTS = 200_000  # more than the start of a small job makes
_first_job = threading.Lock()  # The first job takes it, and never gives it back.


@contextmanager
def sparing_first_job() -> Iterator[None]:
    """Surround the start of a job. If it is the program's first, collect seldom during it."""
    thresholds = gc.get_threshold()
    # A program that has set the collector to run seldom, or never, is left to its own choice.
    if not (0 < thresholds[0] < START_OBJECTS and _first_job.acquire(blocking=False)):
        yield
        return
    gc.set_threshold(START_OBJECTS)
    try:
        yield
    finally:
        _age_all_objects()
        gc.set_threshold(*thresholds)


def _age_all_objects() -> None:
    """Move all objects to the oldest generation, as if they had come through the younger ones' passes."""
    if not gc.get_freeze_count():  # What the program has frozen must stay so.
        gc.freeze()
        gc.unfreeze()
