"""The tasks that run none of the user's mappers or reducers, and only pass materialised pairs to a sink."""

import math
from itertools import islice

from framework.blocks import Block
from framework.executor.context import TaskContext
from mapreduce.core.pickling import loads
from mapreduce.frozen import frozen
from mapreduce.tasks.sinks.sink import Sink
from mapreduce.tasks.stored import NAMES, PAIRS, Replayed


@frozen
class Copy:
    """Passes on the pairs of the one task that it is aligned with."""

    stage: str
    sink: Sink
    budget_bytes: int
    is_named: bool = False  # The pairs were stored under the names of parts or files, which the sink needs.

    def __call__(self, task: TaskContext) -> None:
        frames = task.frames(self.stage, PAIRS)
        if not self.is_named:
            self.sink.consume(Replayed(frames, self.budget_bytes, task), task)
            return
        for name, count in map(loads, task.frames(self.stage, NAMES)):
            producer = Replayed(islice(frames, count), self.budget_bytes, task)
            producer.name = name
            self.sink.consume(producer, task)


@frozen
class Gather:
    """Passes on the pairs of a run of these stages' tasks, in order. The runs are about equally long."""

    stages: tuple[str, ...]
    sink: Sink
    budget_bytes: int
    # If this is false, a task whose share is no tasks at all leaves no part, unless it is the first.
    writes_empty: bool = True

    def __call__(self, task: TaskContext) -> None:
        blocks = self._own_blocks(task)
        if blocks or self.writes_empty or not task.attempt.task:
            self.sink.consume(Replayed(task.read(blocks), self.budget_bytes, task), task)

    def _own_blocks(self, task: TaskContext) -> list[Block]:
        """Fetch this task's share of the blocks, counting the tasks of all the stages as one sequence."""
        total = sum(len(task.sources[stage]) for stage in self.stages)
        start = math.ceil(task.attempt.task * total / task.stage_tasks)
        stop = math.ceil((task.attempt.task + 1) * total / task.stage_tasks)
        blocks: list[Block] = []
        for stage in self.stages:
            blocks += task.fetch(stage, PAIRS, tasks=slice(max(start, 0), max(stop, 0)))
            start -= len(task.sources[stage])
            stop -= len(task.sources[stage])
        return blocks
