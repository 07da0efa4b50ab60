"""Stores a step's pairs in a block, in the order that they came, for the stages that read it."""

from framework.executor.context import TaskContext
from mapreduce.core.pickling import dumps
from mapreduce.frozen import frozen
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.stored import store_in_order

PAIRS = 0
NAMES = 1  # the block that has each producer's name, and how many frames of pairs are its own


@frozen
class Materializing:
    """A sink that stores the pairs as they are."""

    def consume(self, producer: Producer, task: TaskContext) -> None:
        stored = store_in_order(producer, PAIRS, task)
        if producer.name is not None:
            task.blocks.append(NAMES, dumps((producer.name, stored.frames)))
