"""Having every copy of some files read and checked, and waiting for their repair."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from msgspec import structs

from framework.protocol.store_messages import Absent, Check, Checked, File, GetUsage, Usage
from framework.store.client import Store
from framework.store.upload import writable

BLOBS_AT_ONCE = 1000
WORKERS_AT_ONCE = 16
STALL_S = 20.0  # how long to wait for the next repair, besides the time to copy the largest file
SLOW_BYTES_PER_S = 20e6  # the speed that is assumed for that copy
POLL_S = 0.5


@dataclass(frozen=True)
class Health:
    """Holds what a check has found of some files' copies."""

    files: list[File]  # each with the holders of its good copies
    bad: list[tuple[str, str]]  # the path and holder of each copy that was damaged or missing
    wanted: int  # how many copies each file should have, as far as there are workers for them

    @property
    def lost(self) -> list[File]:
        return [file for file in self.files if not file.holders]

    @property
    def short(self) -> list[File]:
        """The files with some copies, but too few. Derived files can be made again, and need only one."""
        return [file for file in self.files if 0 < len(file.holders) < self.wanted and not file.derived]


def check(store: Store, patterns: Sequence[str]) -> Health:
    """Have every copy of the files that the patterns cover read and checked."""
    return _check(store, _files(store, patterns))


def _check(store: Store, files: list[File]) -> Health:
    """Have each holder check its copies of these files, several holders at once."""
    held: defaultdict[str, list[str]] = defaultdict(list)
    for file in files:
        for worker in file.holders:
            held[worker].append(file.entry.blob)
    with ThreadPoolExecutor(WORKERS_AT_ONCE) as pool:
        results = pool.map(lambda worker: set(_bad_copies(store, worker, held[worker])), held)
        bad = dict(zip(held, results, strict=True))
    usage = store.ask_master(GetUsage(), Usage)
    checked, failed = [], []
    for file in files:
        good = tuple(worker for worker in file.holders if file.entry.blob not in bad[worker])
        checked.append(structs.replace(file, holders=good))
        failed += [(file.path, worker) for worker in file.holders if worker not in good]
    return Health(checked, failed, wanted=min(usage.settings.copies, len(writable(usage))))


def await_repair(store: Store, patterns: Sequence[str], health: Health) -> Health:
    """Wait until no file is short of copies, or none has been repaired for a while.

    Returns their health then.
    """
    stall_s = STALL_S + max(file.entry.size_bytes for file in health.short) / SLOW_BYTES_PER_S
    left, deadline = {file.path for file in health.short}, time.monotonic() + stall_s
    while left and time.monotonic() < deadline:
        time.sleep(POLL_S)
        files = [file for file in _files(store, patterns) if file.path in left]
        # They are checked again, since the master may not have heard of the damage yet.
        full = _check(store, [file for file in files if len(file.holders) >= health.wanted])
        repaired = {file.path: file for file in full.files if len(file.holders) >= health.wanted}
        left = {file.path for file in files} - repaired.keys()
        if repaired:
            health = replace(health, files=[repaired.get(file.path, file) for file in health.files])
            deadline = time.monotonic() + stall_s
    return health


def _files(store: Store, patterns: Sequence[str]) -> list[File]:
    found = {file.path: file for pattern in patterns for file in store.survey(pattern)}
    return [file for file in found.values() if not file.entry.is_folder]


def _bad_copies(store: Store, worker: str, blobs: list[str]) -> Iterator[str]:
    """Yield the blobs that a worker has no good copy of. Once it fails to answer, all the rest count."""
    for start in range(0, len(blobs), BLOBS_AT_ONCE):
        try:
            request = Check(tuple(blobs[start : start + BLOBS_AT_ONCE]))
            yield from store.ask(store.holders[worker], request, Checked).bad
        except Absent:
            yield from blobs[start:]
            return
