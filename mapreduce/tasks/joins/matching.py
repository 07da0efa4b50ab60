"""Brings each left task its matches from a right side that is too large to take whole."""

from collections.abc import Iterable, Iterator

from framework.executor.context import TaskContext
from mapreduce.core.leaves.datasets import answer, ask, count_records
from mapreduce.core.pickling import dumps, loads
from mapreduce.core.sorter import Sorter
from mapreduce.frozen import frozen
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.feeds.steps import StepFeed, share_of_frames
from mapreduce.tasks.joins.tables import Askers, IndexedSide
from mapreduce.tasks.sinks.blocks import BlockSender, Partitioner


def _in_rounds(frames: Iterable[bytes], records_per_round: int) -> Iterator[tuple[int, bytes]]:
    """Yield each frame with the number of its round."""
    its_round = records = 0
    for frame in frames:
        if records > records_per_round:
            its_round, records = its_round + 1, 0
        records += count_records(frame)
        yield its_round, frame


@frozen
class Ask:
    """Sends the keys of one share of the left records to their buckets. A last block has its last round."""

    stage: str  # the stage that has stored those records
    askers: Askers
    right: IndexedSide

    def __call__(self, task: TaskContext) -> None:
        if (records_per_round := self.right.records_per_round(task)) is None:
            return
        sender, its_round = BlockSender(Partitioner(self.right.buckets), self.right.budget_bytes, task), 0
        for its_round, frame in _in_rounds(share_of_frames(self.stage, task), records_per_round):
            with user_code("map", lambda: "a key of the left side", task):
                ask(frame, self.askers.number_of(task, its_round), sender.writer)
            sender.send_if_full()
            task.advance(len(frame))
        sender.finish()
        task.blocks.append(self.right.buckets, dumps(its_round))


@frozen
class Answer:
    """Writes a block for each round of each task, with the records of one bucket that it has asked for."""

    asks: tuple[str, ...]  # the stages of `Ask`
    askers: Askers
    right: IndexedSide

    def __call__(self, task: TaskContext) -> None:
        sorter = Sorter(self.right.budget_bytes, task.spills)
        for stage in (*self.asks, *self.right.stages):
            for frame in task.frames(stage, task.attempt.task):
                sorter.add(frame)
                task.advance(len(frame))
        last_rounds = (
            loads(frame) for stage in self.asks for frame in task.frames(stage, self.right.buckets)
        )
        blocks = (max(last_rounds, default=0) + 1) * self.askers.tasks
        sender = BlockSender(Partitioner(blocks), self.right.budget_bytes, task)
        for _ in answer(sorter.grouped(), sender.writer):
            sender.send_if_full()
        sender.finish()
        task.stats["spills"] += sorter.spills


@frozen
class MatchedFeed(StepFeed):
    """Reads a share of the left records, and before each round puts its answers in the task's table."""

    right: IndexedSide

    def frames(self, task: TaskContext) -> Iterator[bytes]:
        frames, askers = share_of_frames(self.stage, task), self.right.askers
        if not askers or (records_per_round := self.right.records_per_round(task)) is None:
            yield from frames
            return
        table, filled = self.right.table(task), None
        for its_round, frame in _in_rounds(frames, records_per_round):
            if its_round != filled:
                self.right.fill(table, task.fetch(askers.answers, askers.number_of(task, its_round)), task)
                filled = its_round
            yield frame
