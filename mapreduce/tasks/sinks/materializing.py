"""Stores a step's pairs in a block, in the order that they came, for the stages that read it."""

from dataclasses import dataclass
from typing import NamedTuple

from framework.executor.context import TaskContext
from mapreduce.core.native import Framer
from mapreduce.core.pickling import dumps
from mapreduce.core.sorter import frame_bytes
from mapreduce.tasks.operators.producer import Producer

PAIRS = 0
NAMES = 1  # the block that has each producer's name, and how many frames of pairs are its own
FRAME_PAIRS = 1024


@dataclass(frozen=True)
class Materializing:
    """A sink that stores the pairs as they are."""

    def consume(self, producer: Producer, task: TaskContext) -> None:
        stored = store_in_order(producer, PAIRS, task)
        if producer.name is not None:
            task.blocks.append(NAMES, dumps((producer.name, stored.frames)))


class Stored(NamedTuple):
    pairs: int
    frames: int


def store_in_order(producer: Producer, block: int, task: TaskContext, *, keyed: bool = False) -> Stored:
    """Append all of a producer's pairs to a block. With `keyed`, their keys must be fit for a shuffle."""
    framer, frames = Framer(frame_bytes(producer.budget_bytes), FRAME_PAIRS, keyed=keyed), 0
    for _ in producer.fill(framer):
        if frame := framer.take():
            task.blocks.append(block, frame)
            task.emitted_bytes += len(frame)
            frames += 1
    return Stored(framer.pairs, frames)
