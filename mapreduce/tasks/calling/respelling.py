"""Passes stored pairs through the evaluator, so that a writer's speller gets them and no objects are made."""

from typing import Any

from framework.executor.context import TaskContext
from mapreduce.config import Mapper, Pair
from mapreduce.core.native import Collector, Loop, read_pairs
from mapreduce.formats.base.writer import Writer
from mapreduce.tasks.calling.compiling import MAY_COMPILE, Compiling
from mapreduce.tasks.wrappers.base import Label, Wrapper


def may_spell(writer: object) -> bool:
    """Return whether a writer may have a speller in the running job."""
    return MAY_COMPILE.get() and isinstance(writer, Writer) and type(writer).speller is not Writer.speller


class _Identity(Wrapper, Mapper):
    """Gives pairs as they were before they were stored."""

    def map(self, key: Any, value: Any) -> list[Pair]:
        return [(key, value)]

    def ungrouped(self, group: Any, pair: Pair) -> list[Pair]:
        return [pair]


class Respelling(Compiling):
    """Adds the pairs of frames to a collector. With `by_group`, each is the value of its group's key."""

    def __init__(self, out: Collector, task: TaskContext, budget_bytes: int, *, by_group: bool = False):
        identity = _Identity(Label("the output", "the output"))
        function = identity.ungrouped if by_group else identity.map
        super().__init__(identity, function, task, budget_bytes, is_reducer=False)
        self._loop = self.loop(out, function)

    def loop_over(self, frame: bytes) -> Loop:
        """Return a loop that is ready to add this frame's pairs."""
        from mapreduce.core.leaves.evaluator import frame_records

        self._loop.call_on((self.is_compiled and frame_records(frame)) or read_pairs(frame))
        return self._loop

    def _note(self, how: str, reason: str = "", records: int = 0) -> None:
        """Leave it out of the summary, since the user wrote no such function."""
