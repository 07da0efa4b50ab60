"""The feeds that give a mapper an earlier step's pairs: from its blocks, or straight from its operator."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice

from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Collector, Framer, PairList, read_pairs
from mapreduce.core.pickling import loads
from mapreduce.core.sorter import frame_bytes
from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.base.writer import PairBatch
from mapreduce.formats.streams.wants import Wants
from mapreduce.frozen import frozen
from mapreduce.tasks.calling.errors import naming_step, user_code
from mapreduce.tasks.feeds.stretch import PAUSE, Feed, Reject, Stretch
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.stored import NAMES

HANDED_PAIRS = 1024


@frozen
class StepFeed:
    """Reads the pairs that a stage has materialised."""

    stage: str

    def frames(self, task: TaskContext) -> Iterator[bytes]:
        return share_of_frames(self.stage, task)

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        return _FrameFeed(self.frames(task)).stretches(task, reject)

    def by_file(self, task: TaskContext) -> Iterator[tuple[str, Feed]]:
        frames = self.frames(task)
        for name, count in map(loads, task.frames(self.stage, NAMES)):
            its_own = islice(frames, count)
            yield name, _FrameFeed(its_own)
            deque(its_own, maxlen=0)  # A mapper may have stopped early.


@frozen
class _FrameFeed:
    """Reads the pairs in some frames."""

    frames: Iterator[bytes]

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        wants = Wants()
        yield Stretch(None, self._batches(task, wants), wants=wants)

    def _batches(self, task: TaskContext, wants: Wants) -> Iterator[Batch]:
        for frame in self.frames:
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
                    yield self._traced(_batch_in(frame, task, wants), framer)
                elif self.producer.follower:
                    yield PAUSE
            return
        held = PairList(most_bytes, HANDED_PAIRS, as_stored=True)
        for _ in self._pauses(held):
            with user_code("map", _unpickling, task):
                pairs = held.take()
            if pairs:
                yield self._traced(batch_of_pairs(pairs), held)

    def _traced(self, batch: Batch, held: Framer | PairList) -> Batch:
        return batch._replace(source_of=lambda index: self.producer.input_place(held.origin_of(index)))

    def _pauses(self, held: Collector) -> Iterator[None]:
        with naming_step(self.step_name):
            yield from self.producer.fill(held)


def share_of_frames(stage: str, task: TaskContext) -> Iterator[bytes]:
    """Yield this task's share of the frames in the block that it is aligned with."""
    return (frame for frame, is_own in frames_to_share(stage, task) if is_own)


def frames_to_share(stage: str, task: TaskContext) -> Iterator[tuple[bytes, bool]]:
    """Yield the frames in that block up to the end of this task's share, and whether each is in the share.

    `task.ways` tasks read the block, and each takes a run of about as many bytes.
    """
    (block,) = task.fetch(stage)
    position, own = 0, task.attempt.task % task.ways
    for frame in task.read([block]):
        share = position * task.ways // block.size_bytes
        if share > own:
            return
        yield frame, share == own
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

    def place(index: int) -> str:
        key, value = pairs[index]
        return (
            f"the record {short_repr(value)}" if key is None else f"the previous step's key {short_repr(key)}"
        )

    return Batch(pairs, place)
