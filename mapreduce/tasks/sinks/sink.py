"""The interface of a sink, which is where a task's pairs go."""

from typing import Protocol

from framework.executor.context import TaskContext
from mapreduce.tasks.producer import Producer


class Sink(Protocol):
    """Takes all the pairs of a producer.

    A task that has a producer for each named part or input file calls it once for each.
    """

    def consume(self, producer: Producer, task: TaskContext) -> None: ...
