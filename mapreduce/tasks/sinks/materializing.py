"""Stores a step's pairs in a block, in the order that they came, for the stages that read it."""

import sys

from framework.executor.context import TaskContext
from mapreduce.core.pickling import dumps
from mapreduce.frozen import frozen
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.stored import COUNTS, NAMES, PAIRS, store_in_order


@frozen
class Materializing:
    """A sink that stores the pairs as they are."""

    counts: bool = False  # A later stage will number the pairs.
    enough: int = sys.maxsize  # It needs no more pairs than this from any one task.

    def consume(self, producer: Producer, task: TaskContext) -> None:
        stored = store_in_order(producer, PAIRS, task, enough=self.enough)
        if self.counts:
            task.blocks.append(COUNTS, dumps(stored.pairs))
        if producer.name is not None:
            task.blocks.append(NAMES, dumps((producer.name, stored.frames)))
