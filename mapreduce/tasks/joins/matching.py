"""The two stages that bring each left task its matches from a right side that is too large to take whole."""

from framework.executor.context import TaskContext
from mapreduce.core.leaves.datasets import answer, ask
from mapreduce.core.sorter import Sorter
from mapreduce.frozen import frozen
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.feeds.steps import share_of_frames
from mapreduce.tasks.joins.tables import IndexedSide
from mapreduce.tasks.sinks.blocks import BlockSender, Partitioner


@frozen
class Ask:
    """Sends the keys of one share of the left records to their buckets."""

    stage: str  # the stage that has stored those records
    right: IndexedSide

    def __call__(self, task: TaskContext) -> None:
        right = self.right
        if not (right.askers and right.is_asked_for(right.census(task))):
            return
        sender, number = (
            BlockSender(Partitioner(right.buckets), right.budget_bytes, task),
            right.askers.number_of(task),
        )
        for frame in share_of_frames(self.stage, task):
            with user_code("map", lambda: "a key of the left side", task):
                ask(frame, number, sender.writer)
            sender.send_if_full()
            task.advance(len(frame))
        sender.finish()


@frozen
class Answer:
    """Writes a block for each asker, with the records of one bucket that it has asked for."""

    asks: tuple[str, ...]  # the stages of `Ask`, in the order of their askers
    askers: int
    right: IndexedSide

    def __call__(self, task: TaskContext) -> None:
        sorter = Sorter(self.right.budget_bytes, task.spills)
        for stage in (*self.asks, *self.right.stages):
            for frame in task.frames(stage, task.attempt.task):
                sorter.add(frame)
                task.advance(len(frame))
        sender = BlockSender(Partitioner(self.askers), self.right.budget_bytes, task)
        for _ in answer(sorter.stream(), sender.writer):
            sender.send_if_full()
        sender.finish()
        task.stats["spills"] += sorter.spills
