"""Tells a task what its helpers have seen of the machine, which decides whether it can be reused."""

import sys

import msgspec

from framework.executor.context import TaskContext
from mapreduce.shipping.generators import STREAMS
from mapreduce.tasks.reuse.sight_log import SightLog
from mapreduce.tasks.reuse.stamps import Sight, Stamp


class _Seen(msgspec.Struct):
    sights: list[tuple[Sight, Stamp]]
    imported: list[str]
    drew_from: list[str]
    has_own_generators: bool


def hand_over_sights(log: SightLog, task: TaskContext) -> None:
    """In a helper: put what has been seen since its last task in its first block."""
    streams = STREAMS.get()
    seen = _Seen(log.watch.settle(), packages(), streams.globals_drawn_from(), streams.has_own_generators())
    task.blocks.append(0, msgspec.msgpack.encode(seen))


def take_in_sights(frame: bytes, task: TaskContext) -> None:
    """In the task: count what a helper has seen as seen by this process."""
    seen = msgspec.msgpack.decode(frame, type=_Seen)
    if log := task.site.memo.find(SightLog):
        log.add(seen.sights)
        log.imported.update(seen.imported)
    STREAMS.get().note_draws(seen.drew_from)
    task.depends_on_number |= seen.has_own_generators


def packages() -> list[str]:
    """Return the packages that this process has imported."""
    return [name for name in sys.modules.copy() if "." not in name and name.isascii()]
