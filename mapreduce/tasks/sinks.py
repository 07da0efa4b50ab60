"""Where a task's pairs go: to the reducers, or to the next stage in the order they came."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress
from operator import itemgetter
from typing import Any, Protocol

from framework.executor.context import TaskContext
from mapreduce.config import Reducer
from mapreduce.formats.writer import PairBatch
from mapreduce.shuffle.columns import column_frame
from mapreduce.shuffle.counts import Counts
from mapreduce.shuffle.frames import dumps, frame_bytes
from mapreduce.shuffle.groups import Grouped, Groups
from mapreduce.shuffle.keys import all_plain
from mapreduce.shuffle.memory import Budget, weigh_all
from mapreduce.shuffle.partitioners import Partitioner, distribute
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.combining import Combining
from mapreduce.tasks.emitted import add_checked, attach_context, check_keys, check_shapes

TRIAL_PAIRS = 16_000
PAIRS_PER_FRAME = 256


class Sink(Protocol):
    def consume(self, batches: Iterable[PairBatch], task: TaskContext) -> None:
        """Raises Unwritable for a pair that it cannot take."""


@dataclass(frozen=True)
class Shuffle:
    """Groups pairs by key, and adds them to their partitions' blocks when memory runs short.

    Grouping pays when keys repeat. When they hardly do, it only moves the pairs out of the processor's cache,
    so they are sent as they come. A reducer sees no difference.
    """

    partitioner: Callable[[TaskContext], Partitioner]
    budget_bytes: int
    combiner: Reducer | None = None
    side_files: SideFiles = field(default_factory=SideFiles)

    def consume(self, batches: Iterable[PairBatch], task: TaskContext) -> None:
        partitioner, budget, remaining = self.partitioner(task), Budget(self.budget_bytes), iter(batches)
        held: Groups | Counts = Groups()
        combining = None
        if self.combiner:
            attach_context(self.combiner, task, self.side_files)
            combining = Combining(self.combiner, task, self.budget_bytes)

        def write() -> None:
            if combining:
                self._send(combining.finish(held), partitioner, task)
            self._send(held, partitioner, task)

        for pairs in remaining:
            held = _add(held, pairs)
            if not combining and held.values > TRIAL_PAIRS and len(held.table) > 0.6 * held.values:
                write()
                self._pass_on(remaining, partitioner, task)
                return
            if budget.exceeded(held, beside_bytes=combining.size_bytes if combining else 0):
                write()
                task.stats["spills"] += 1
                held = Groups()
                budget.reset()
            elif combining and isinstance(held, Groups) and combining.take_if_long(held):
                held = Groups()
        if held.values or (combining and combining.begun):
            write()

    def _send(self, held: Grouped, partitioner: Partitioner, task: TaskContext) -> None:
        keys, contents = list(held.table), list(held.table.values())
        most_values = held.values_in(frame_bytes(self.budget_bytes))
        held.table.clear()
        task.stats["pairs_shuffled"] += sum(held.sizes(contents))
        partitions = list(partitioner.assign(keys)) if keys else []
        keys_of = distribute(keys, partitions)
        for partition, share in distribute(contents, partitions).items():
            for frame in held.frames(keys_of[partition], share, most_values):
                task.blocks.append(partition, frame)

    def _pass_on(self, batches: Iterator[PairBatch], partitioner: Partitioner, task: TaskContext) -> None:
        shares: list[list[Any]] = [[] for _ in range(partitioner.partitions)]  # key, value, key, value, ...
        most_pairs, most_bytes = PAIRS_PER_FRAME * max(16, len(shares)), 4 * frame_bytes(self.budget_bytes)
        held: PairBatch = []  # so that they are freed in the order of their addresses, which is quicker
        size_bytes = 0

        def write() -> None:
            for partition, share in compress(enumerate(shares), shares):
                task.blocks.append(partition, column_frame(share[::2], share[1::2]))
                share.clear()
            task.stats["pairs_shuffled"] += len(held)
            held.clear()

        for pairs in batches:
            check_shapes(pairs)
            if not all_plain(keys := list(map(itemgetter(0), pairs))):
                check_keys(pairs)
            for partition, pair in zip(partitioner.assign(keys), pairs, strict=True):
                shares[partition].extend(pair)
            held += pairs
            size_bytes += weigh_all(pairs, sample=2)
            if len(held) >= most_pairs or size_bytes > most_bytes:
                write()
                size_bytes = 0
        write()


def _add(held: Groups | Counts, pairs: PairBatch) -> Groups | Counts:
    """As counts for as long as every value is the first."""
    if not held.values:
        check_shapes(pairs)
        if (first := pairs[0][1]) is None or type(first) in (int, bool):
            held = Counts(first)
    if isinstance(held, Counts):
        if held.add_pairs(pairs):
            return held
        held = held.to_groups()
    add_checked(held, pairs)
    return held


@dataclass(frozen=True)
class InOrder:
    """Keeps the pairs as they are. With several `blocks`, each gets those of a run of the stage's `tasks`."""

    blocks: int = 1
    tasks: int = 1
    first_task: int = 0

    def consume(self, batches: Iterable[PairBatch], task: TaskContext) -> None:
        block = min((self.first_task + task.attempt.task) * self.blocks // self.tasks, self.blocks - 1)
        for pairs in batches:
            check_shapes(pairs)
            task.blocks.append(block, dumps(pairs))
