"""What every sink is."""

from typing import Protocol

from framework.executor.context import TaskContext
from mapreduce.tasks.producer import Producer


class Sink(Protocol):
    """Takes all the pairs of a producer. A task whose producers have names calls it once for each."""

    def consume(self, producer: Producer, task: TaskContext) -> None: ...
