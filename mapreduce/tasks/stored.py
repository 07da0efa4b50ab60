"""Stores a producer's pairs in a block in the order that they came, and gives them back."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from framework.executor.context import TaskContext
from mapreduce.core.native import Collector, Framer
from mapreduce.core.sorter import frame_bytes
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.calling.respelling import Respelling, may_spell
from mapreduce.tasks.producer import Producer

FRAME_PAIRS = 1024
# These are the blocks of a task that materialises its pairs. For each producer, the last two have its name
# with its number of frames, and its number of pairs.
PAIRS, NAMES, COUNTS = range(3)


class Stored(NamedTuple):
    """How much has been stored."""

    pairs: int
    frames: int


def store_in_order(
    producer: Producer, block: int, task: TaskContext, *, keyed: bool = False, enough: int = sys.maxsize
) -> Stored:
    """Append a producer's pairs to a block, and stop it once there are `enough`.

    With `keyed`, their keys must be fit for a shuffle.
    """
    framer, frames = Framer(frame_bytes(producer.budget_bytes), min(enough, FRAME_PAIRS), keyed=keyed), 0
    for _ in producer.fill(framer):
        if frame := framer.take():
            task.blocks.append(block, frame)
            task.emitted_bytes += len(frame)
            frames += 1
        if framer.pairs >= enough:
            break
    return Stored(framer.pairs, frames)


class Replayed(Producer):
    """Pairs that an earlier stage has stored in its blocks."""

    def __init__(self, frames: Iterable[bytes], budget_bytes: int, task: TaskContext) -> None:
        super().__init__("map", budget_bytes)
        self._frames, self._task = frames, task

    def fill(self, out: Collector) -> Iterator[None]:
        for frame in self._frames:
            with user_code(self.phase, _unpickling, self._task):
                out.add_frame(frame)
            self._task.advance(len(frame))
            yield
            self._garbage.collect()

    def fill_for(self, out: Collector, writer: Any) -> Iterator[None]:
        """Do as `fill` does, but by way of the evaluator if the writer may have a speller."""
        if not may_spell(writer):
            yield from self.fill(out)
            return
        respelling = Respelling(out, self._task, self.budget_bytes)
        for frame in self._frames:
            with user_code(self.phase, _unpickling, self._task):
                loop = respelling.loop_over(frame)
            yield from self._pauses(loop, self.phase, _unpickling, self._task)
            self._task.advance(len(frame))


def _unpickling() -> str:
    return "unpickling its output"
