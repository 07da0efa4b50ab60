"""Gives stored pairs their positions as keys. Those are the same however the input was divided."""

from collections.abc import Iterator

from framework.executor.context import TaskContext
from mapreduce.core.leaves.datasets import count_records, with_positions
from mapreduce.core.pickling import dumps, loads
from mapreduce.frozen import frozen
from mapreduce.tasks.feeds.steps import StepFeed, frames_to_share
from mapreduce.tasks.stored import COUNTS


@frozen
class NumberRecords:
    """Writes a block for each task that has stored pairs, with the position of its first."""

    first_blocks: dict[str, int]  # for each of their stages, the block for its first task

    def __call__(self, task: TaskContext) -> None:
        position = 0
        for stage, first_block in self.first_blocks.items():
            for number, counts in enumerate(task.fetch(stage, COUNTS), first_block):
                task.blocks.append(number, dumps(position))
                position += sum(map(loads, task.read([counts])))


@frozen
class PositionFeed(StepFeed):
    """Reads a stage's pairs, each with its position as its key, or a random number that follows from it."""

    numbered: str  # the stage of `NumberRecords`
    first_block: int
    seed: int | None
    stop: int  # No pair is needed from this position on.

    def frames(self, task: TaskContext) -> Iterator[bytes]:
        (position,) = map(
            loads, task.frames(self.numbered, self.first_block + task.attempt.task // task.ways)
        )
        for frame, is_own in frames_to_share(self.stage, task):
            if position >= self.stop:
                return
            if is_own:
                yield with_positions(frame, position, self.seed)
            position += count_records(frame)
