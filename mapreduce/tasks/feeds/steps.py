"""The feeds that give a mapper an earlier step's pairs: from its blocks, or straight from its operator."""

from collections.abc import Iterator

from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.native import PairList, read_pairs
from mapreduce.core.sorter import frame_bytes
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.base.writer import PairBatch
from mapreduce.frozen import frozen
from mapreduce.tasks.calling.errors import naming_step, user_code
from mapreduce.tasks.feeds.stretch import Reject, Stretch
from mapreduce.tasks.producer import Producer

HANDED_PAIRS = 1024


@frozen
class StepFeed:
    """Reads the pairs that a stage has materialised."""

    stage: str

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        yield Stretch(None, self._batches(task))

    def _batches(self, task: TaskContext) -> Iterator[Batch]:
        for frame in share_of_frames(self.stage, task):
            with user_code("map", _unpickling, task):
                pairs = read_pairs(frame)
            task.begin(len(frame))
            yield _batch_of(pairs)


@frozen
class FusedFeed:
    """Takes the pairs of a step that runs in the same task, each as it would have come back from a block."""

    producer: Producer
    step_name: str  # the name of the step that produces the pairs

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        yield Stretch(None, self._batches(task), is_task_input=False)

    def _batches(self, task: TaskContext) -> Iterator[Batch]:
        held = PairList(frame_bytes(self.producer.budget_bytes), HANDED_PAIRS, as_stored=True)
        for _ in self._pauses(held):
            with user_code("map", _unpickling, task):
                pairs = held.take()
            if pairs:
                yield _batch_of(pairs)

    def _pauses(self, held: PairList) -> Iterator[None]:
        with naming_step(self.step_name):
            yield from self.producer.fill(held)


def share_of_frames(stage: str, task: TaskContext) -> Iterator[bytes]:
    """Yield this task's share of the frames in the block that it is aligned with.

    `task.ways` tasks read that block, and each takes a run of about as many bytes.
    """
    (block,) = task.fetch(stage)
    position, share = 0, task.attempt.task % task.ways
    for frame in task.read([block]):
        if position * task.ways // block.size_bytes == share:
            yield frame
        position += len(frame)


def _unpickling() -> str:
    return "unpickling the previous step's output"


def _batch_of(pairs: PairBatch) -> Batch:
    return Batch(pairs, lambda index: f"the previous step's key {short_repr(pairs[index][0])}")
