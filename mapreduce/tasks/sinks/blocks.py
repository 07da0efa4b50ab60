"""Where a task's pairs go: to the reducers, or to the next stage in the order they came."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from framework.executor.context import TaskContext
from mapreduce.config import Reducer
from mapreduce.core.native import Framer, Writer
from mapreduce.core.sorter import MIN_BYTES, frame_bytes
from mapreduce.reducers import BuiltIn
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.process_setup import set_up
from mapreduce.tasks.operators.combining import Combining
from mapreduce.tasks.operators.folding import Folding
from mapreduce.tasks.operators.producer import Producer, attach_context

BUFFER_BYTES = 16 << 20
BUFFER_BYTES_PER_PARTITION = 16 << 10  # Smaller frames would cost more than their records.
FRAME_PAIRS = 1024


class Sink(Protocol):
    def consume(self, producer: Producer, task: TaskContext) -> None: ...


class Partitioner(NamedTuple):
    """By the key's hash, unless it has the forms that begin the later partitions, or a function."""

    partitions: int
    bounds: list[bytes] | None = None
    route: Callable[[Any], int] | None = None


class BlockSender:
    """The shuffle's writer, and the task's blocks that it is emptied into."""

    def __init__(
        self,
        partitioner: Partitioner,
        budget_bytes: int,
        task: TaskContext,
        block_of: Callable[[int], int] = int,
    ) -> None:
        partitions, bounds, route = partitioner
        self._block_of = block_of
        wanted_bytes = max(BUFFER_BYTES, BUFFER_BYTES_PER_PARTITION * partitions)
        self._task, self._is_short = task, budget_bytes // 8 < wanted_bytes
        most_bytes = max(MIN_BYTES, min(wanted_bytes, budget_bytes // 8))
        self.writer = Writer(partitions, most_bytes, bounds=bounds, route=route)

    def send_if_full(self) -> None:
        if self.writer.over_budget:
            self._task.stats["spills"] += self._is_short
            self._send(everything=False)

    def finish(self) -> None:
        self._task.stats["pairs_shuffled"] += self.writer.pairs
        self._send(everything=True)

    def _send(self, *, everything: bool) -> None:
        for partition, frame in self.writer.take(everything=everything):
            self._task.blocks.append(self._block_of(partition), frame)


@dataclass(frozen=True)
class Shuffle:
    partitioner: Callable[[TaskContext], Partitioner]
    budget_bytes: int
    combiner: Reducer | None = None
    side_files: SideFiles = field(default_factory=SideFiles)
    folded: BuiltIn | None = None

    def consume(self, producer: Producer, task: TaskContext) -> None:
        sender = BlockSender(self.partitioner(task), self.budget_bytes, task)
        if self.combiner:
            combiner = set_up(self.combiner, "combiner", task, self.side_files)
            attach_context(combiner, task, self.side_files)
            producer = Combining(producer, combiner, task, self.budget_bytes)
        if self.folded:
            producer = Folding(producer, self.folded, task, self.budget_bytes)
        for _ in producer.fill(sender.writer):
            sender.send_if_full()
        sender.finish()


@dataclass(frozen=True)
class InOrder:
    """Keeps the pairs as they are. With several `blocks`, each gets those of a run of the stage's `tasks`."""

    blocks: int = 1
    tasks: int = 1
    first_task: int = 0

    def consume(self, producer: Producer, task: TaskContext) -> None:
        block = min((self.first_task + task.attempt.task) * self.blocks // self.tasks, self.blocks - 1)
        task.depends_on_number |= self.blocks > 1
        keep_in_order(producer, block, task)


class Framed(NamedTuple):
    pairs: int
    frames: int


def keep_in_order(producer: Producer, block: int, task: TaskContext, *, keyed: bool = False) -> Framed:
    framer, frames = Framer(frame_bytes(producer.budget_bytes), FRAME_PAIRS, keyed=keyed), 0
    for _ in producer.fill(framer):
        if frame := framer.take():
            task.blocks.append(block, frame)
            frames += 1
    return Framed(framer.pairs, frames)
