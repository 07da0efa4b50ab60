"""Samples the resident memory of process trees."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from benchmarks.workload import MB, Figures

# Sampling takes its time from the cores being measured, so it slows down once a run proves long.
FIRST_INTERVAL_S = 0.03
LAST_INTERVAL_S = 0.5


def tree(pid: int) -> list[psutil.Process]:
    """Return a process with all its descendants, or nothing if it has ended."""
    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


class MemoryWatch:
    """Finds the peaks of the largest process and of the sum, where a shared page counts for each process."""

    def __init__(self, roots: Iterable[int]) -> None:
        self._roots = list(roots)
        self._largest_bytes = self._total_bytes = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def figures(self) -> Figures:
        """Return the peaks, or nothing if the run ended before the first sample."""
        if not self._total_bytes:
            return {}
        return {
            "largest_mb": self._largest_bytes / MB,
            "total_mb": max(self._total_bytes, self._largest_bytes) / MB,
        }

    def _watch(self) -> None:
        interval_s = FIRST_INTERVAL_S
        while not self._done.wait(interval_s):
            self._sample()
            interval_s = min(interval_s * 1.5, LAST_INTERVAL_S)

    def _sample(self) -> None:
        total_bytes = 0
        for process in (process for root in self._roots for process in tree(root)):
            with suppress(psutil.Error):
                resident_bytes = process.memory_info().rss
                total_bytes += resident_bytes
                self._largest_bytes = max(self._largest_bytes, resident_bytes, _high_water_bytes(process.pid))
        self._total_bytes = max(self._total_bytes, total_bytes)


def _high_water_bytes(pid: int) -> int:
    """Return a process's peak as Linux remembers it, even one between two samples, or else 0."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_bytes().split(b"VmHWM:")[1].split()[0]) * 1024
    return 0
