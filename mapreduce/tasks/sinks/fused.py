"""Runs a step's mapper in the task of the step before it."""

from framework.executor.context import TaskContext
from framework.plan import Continue, Finish
from mapreduce.frozen import frozen
from mapreduce.tasks.calling.errors import naming_step
from mapreduce.tasks.feeds.steps import FusedFeed
from mapreduce.tasks.operators.mapping import MapperSpec
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.shipped import StageBody
from mapreduce.tasks.sinks.sink import Sink


@frozen
class Fused:
    """A sink that maps the pairs, and hands the results to another sink."""

    mapping: MapperSpec
    sink: Sink
    step_name: str
    earlier_name: str  # of the step whose pairs it takes

    def consume(self, producer: Producer, task: TaskContext) -> None:
        with naming_step(self.step_name):
            mapped = self.mapping.over(FusedFeed(producer, self.earlier_name), task)
            mapped.name = producer.name
            try:
                self.sink.consume(mapped, task)
            finally:
                producer.follower = None  # The two refer to each other, which would keep its memory.


@frozen
class FirstOfFused:
    """The body of a stage that runs several steps. An error that no later one has claimed is the first's."""

    body: StageBody
    step_name: str

    def __call__(self, task: TaskContext) -> Continue | Finish | None:
        with naming_step(self.step_name):
            return self.body(task)
