"""Incremental reruns: a task's blocks and counters, kept in the home of the worker that made them."""

import functools
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from xxhash import xxh3_128_hexdigest

from framework.blocks import BlockWriter, read_index
from framework.errors import BlockLost, ClusterError
from framework.executor.context import TaskContext
from framework.home import Home
from framework.plan import Metrics
from mapreduce.shipping.generators import STREAMS
from mapreduce.sizes import parse_size

FOLDER = "cache-2"  # the number changes with the layout of blocks and frames
DEFAULT_SIZE = "10GB"
REUSED = "tasks_reused"


@dataclass(frozen=True)
class Cached:
    """Wraps a body whose only effects are its blocks, counters, stats and notes."""

    body: Callable[[TaskContext], None]
    key: Callable[[TaskContext], bytes]  # of all that the body's result depends on
    recompute: bool = False

    def __call__(self, task: TaskContext) -> None:
        entry = Home().path / FOLDER / xxh3_128_hexdigest(self.key(task))
        if not self.recompute and _replay(entry, task):
            task.stats[REUSED] = 1
            return
        task.stats[REUSED] = 0
        # Random streams are seeded by the cache key, since a reused task may have had this task's number.
        STREAMS.get().begin(entry.name, watching=True)
        self.body(task)
        if STREAMS.get().drew_from_a_global():  # Its state is not in the key, so keep nothing.
            return
        with suppress(OSError, ClusterError):  # a full cache disk costs time, not the job
            _keep(entry, task)


@dataclass(frozen=True)
class ByTask:
    """A key for `Cached` when each task's input is known at submission."""

    recipe: bytes
    inputs: tuple[bytes, ...]

    def __call__(self, task: TaskContext) -> bytes:
        return self.recipe + self.inputs[task.attempt.task]


def _replay(entry: Path, task: TaskContext) -> bool:
    """An entry is a block file with the metrics as one more block."""
    try:
        held = shutil.copyfile(entry, task.scratch / "cached")  # so that it cannot be evicted halfway
        *blocks, last = read_index(held, task.attempt.id)
        for block in (*blocks, last):
            block.verify()
        metrics = msgspec.msgpack.decode(next(last.frames()), type=Metrics)
    except (OSError, BlockLost, msgspec.DecodeError):
        return False
    for number, block in enumerate(blocks):
        for frame in block.frames():
            task.blocks.append(number, frame)
    task.counters.update(metrics.counters)
    task.stats.update(metrics.stats)
    task.notes += metrics.notes
    with suppress(OSError):
        os.utime(entry)
    return True


def _keep(entry: Path, task: TaskContext) -> None:
    _make_room(Home().folder(FOLDER), task.attempt.job)
    folder = entry.with_name(f"{entry.name}.{os.urandom(4).hex()}")
    folder.mkdir()
    writer = BlockWriter(folder)
    try:
        last = task.blocks.copy_to(writer)
        writer.append(last, msgspec.msgpack.encode(task.metrics()))
        writer.publish(entry)
    finally:
        writer.close()
        shutil.rmtree(folder)


@functools.lru_cache(maxsize=1)  # once for each job in each process
def _make_room(folder: Path, job: str) -> None:
    """Evict the entries that were used longest ago."""
    room = parse_size(os.environ.get("MAPREDUCE_CACHE_SIZE", DEFAULT_SIZE), "MAPREDUCE_CACHE_SIZE")
    entries = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            status = (path / "blocks" if path.suffix else path).stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size_bytes, path in sorted(entries, reverse=True):
        if (room := room - size_bytes) < 0:
            shutil.rmtree(path, ignore_errors=True) if path.suffix else path.unlink(missing_ok=True)
