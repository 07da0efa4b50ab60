"""The map side of a shuffle: pairs into a block for each partition."""

import operator
from collections.abc import Callable
from dataclasses import field
from typing import Any, NamedTuple

from framework.executor.context import TaskContext
from mapreduce.config import Reducer
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Writer, partition_of
from mapreduce.core.sorter import MIN_BYTES
from mapreduce.frozen import frozen
from mapreduce.reducers import BuiltIn
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.errors import user_function
from mapreduce.tasks.calling.lifecycle import attach_context
from mapreduce.tasks.calling.process_setup import set_up
from mapreduce.tasks.operators.combining import Combining
from mapreduce.tasks.operators.folding import Folding
from mapreduce.tasks.producer import Producer

BUFFER_BYTES = 16 << 20
BUFFER_BYTES_PER_PARTITION = 16 << 10  # Smaller frames would cost more than their records.


class Partitioner(NamedTuple):
    """Says where each key goes: by its hash, by the `bounds` at which partitions begin, or by `route`."""

    partitions: int
    bounds: list[bytes] | None = None
    route: Callable[[Any], int] | None = None


class BlockSender:
    """Holds the shuffle's writer, and empties it into the task's blocks.

    `block_of` gives the number of a partition's block, which by default is the partition's own.
    `on_frame` sees each frame that is sent.
    """

    def __init__(
        self,
        partitioner: Partitioner,
        budget_bytes: int,
        task: TaskContext,
        block_of: Callable[[int], int] = int,
        on_frame: Callable[[bytes], object] = len,
    ) -> None:
        partitions, bounds, route = partitioner
        self._block_of, self._on_frame = block_of, on_frame
        wanted_bytes = max(BUFFER_BYTES, BUFFER_BYTES_PER_PARTITION * partitions)
        self._task, self._is_short = task, budget_bytes // 8 < wanted_bytes
        most_bytes = max(MIN_BYTES, min(wanted_bytes, budget_bytes // 8))
        self.writer = Writer(partitions, most_bytes, bounds=bounds, route=route)

    def send_if_full(self) -> None:
        if self.writer.over_budget:
            # A send counts as a spill only if the budget has made the buffer smaller than is wanted.
            self._task.stats["spills"] += self._is_short
            self._send(everything=False)

    def finish(self) -> None:
        self._task.stats["pairs_shuffled"] += self.writer.pairs
        self._send(everything=True)

    def _send(self, *, everything: bool) -> None:
        for partition, frame in self.writer.take(everything=everything):
            self._on_frame(frame)
            self._task.blocks.append(self._block_of(partition), frame)


@frozen
class Hashing:
    """Makes the partitioner of a job that is not Sorted."""

    partitions: int
    name_of: Callable[[Any], Any] | None = None  # the user's partitioner, which names each key's part

    def __call__(self, task: TaskContext) -> Partitioner:
        if self.name_of is None or self.partitions == 1:
            return Partitioner(self.partitions)
        # One task must write all that has one name.
        name_of = checked_namer(self.name_of, task)
        return Partitioner(self.partitions, route=lambda key: partition_of(name_of(key), self.partitions))


def checked_namer(name_of: Callable[[Any], Any], task: TaskContext) -> Callable[[Any], str | int]:
    """Wrap the user's partitioner, so that it gives a plain name or number, or fails the job."""

    def name(key: Any) -> str | int:
        given = name_of(key)
        if isinstance(given, str):
            # This gives a plain str even for a subclass, such as an enum's member.
            return str.__str__(given)
        if not hasattr(given, "__index__") or abs(given) >> 63:
            raise TypeError(f"expected a name or a whole number, but got {short_repr(given)}")
        return int(operator.index(given))

    return user_function(name, "the partitioner", task)


@frozen
class Shuffling:
    """A sink that partitions the pairs by key, after any combiner or built-in reducer has had them."""

    partitioner: Callable[[TaskContext], Partitioner]
    budget_bytes: int
    combiner: Reducer | None = None
    side_files: SideFiles = field(default_factory=SideFiles)
    folded: BuiltIn | None = None
    is_fused: bool = False  # It runs in the task of an earlier step.

    def consume(self, producer: Producer, task: TaskContext) -> None:
        sender = BlockSender(self.partitioner(task), self.budget_bytes, task)
        if self.combiner:
            combiner = set_up(self.combiner, "combiner", task, self.side_files)
            attach_context(combiner, task, self.side_files, is_fused=self.is_fused)
            producer = Combining(producer, combiner, task, self.budget_bytes)
        if self.folded:
            producer = Folding(producer, self.folded, task, self.budget_bytes)
        for _ in producer.fill(sender.writer):
            sender.send_if_full()
        sender.finish()
        # What a combiner or a fold sends depends on the splits, so each reports what it was given instead.
        if not (self.combiner or self.folded):
            task.emitted_bytes += sender.writer.emitted_bytes
