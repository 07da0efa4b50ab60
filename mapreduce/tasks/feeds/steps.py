"""The feeds that give a mapper an earlier step's pairs: from its blocks, or straight from its operator."""

from collections.abc import Iterator
from functools import partial

from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Collector, Framer, PairList, read_pairs
from mapreduce.core.sorter import frame_bytes
from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.base.writer import PairBatch
from mapreduce.formats.streams.wants import Wants
from mapreduce.frozen import frozen
from mapreduce.tasks.calling.errors import naming_step, user_code
from mapreduce.tasks.feeds.stretch import PAUSE, Reject, Stretch
from mapreduce.tasks.producer import Producer

HANDED_PAIRS = 1024


@frozen
class StepFeed:
    """Reads the pairs that a stage has materialised."""

    stage: str

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        wants = Wants()
        yield Stretch(None, self._batches(task, wants), wants=wants)

    def _batches(self, task: TaskContext, wants: Wants) -> Iterator[Batch]:
        for frame in share_of_frames(self.stage, task):
            batch = _batch_in(frame, task, wants)
            task.begin(len(frame))
            yield batch


@frozen
class FusedFeed:
    """Takes the pairs of a step that runs in the same task, each as it would have come back from a block."""

    producer: Producer
    step_name: str  # the name of the step that produces the pairs

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        wants = Wants()
        yield Stretch(
            None, self._batches(task, wants), is_task_input=False, wants=wants, earlier=self.producer
        )

    def _batches(self, task: TaskContext, wants: Wants) -> Iterator[Batch]:
        most_bytes = frame_bytes(self.producer.budget_bytes)
        if wants.is_compiled:  # The evaluator reads encoded pairs, and makes no objects of them.
            framer = Framer(most_bytes, HANDED_PAIRS)
            for _ in self._pauses(framer):
                if frame := framer.take():
                    yield _batch_in(frame, task, wants)
                elif self.producer.follower:
                    yield PAUSE
            return
        held = PairList(most_bytes, HANDED_PAIRS, as_stored=True)
        for _ in self._pauses(held):
            with user_code("map", _unpickling, task):
                pairs = held.take()
            if pairs:
                yield batch_of_pairs(pairs)

    def _pauses(self, held: Collector) -> Iterator[None]:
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


def _batch_in(frame: bytes, task: TaskContext, wants: Wants) -> Batch:
    """Return a frame's pairs, as the evaluator's records if it will take them."""
    with user_code("map", _unpickling, task):
        if wants.is_compiled:
            from mapreduce.core.leaves.evaluator import frame_records

            if records := frame_records(frame):
                return Batch(records, partial(_place_in, frame), len(records))
        return batch_of_pairs(read_pairs(frame))


def _place_in(frame: bytes, index: int) -> str:
    pairs = read_pairs(frame)
    return located(batch_of_pairs(pairs).place(index), record=pairs[index][1])


def batch_of_pairs(pairs: PairBatch) -> Batch:
    """Return an earlier step's pairs as a batch of records."""
    return Batch(pairs, lambda index: f"the previous step's key {short_repr(pairs[index][0])}")
