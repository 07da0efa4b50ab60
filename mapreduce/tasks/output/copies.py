"""The copy that a task makes of a small part's pairs, so that the commit can join such parts into one."""

from collections.abc import Iterator
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.core.native import Framer
from mapreduce.formats.base.writer import PairBatch
from mapreduce.tasks.output.batching import Spelled, SpelledByFolder, WriterBatches
from mapreduce.tasks.producer import Producer

COPY = 1  # the number of the block that holds the copy
STAGE_BYTES = 10 << 20  # the most that the copies of one stage's tasks may take, in equal shares


class PartCopy:
    """Copies the pairs that go to a writer, until they turn out to be too many.

    With `by_group`, each pair is stored under its group's key, by which a reducer's parts can be merged.
    """

    def __init__(self, producer: Producer, task: TaskContext, *, by_group: bool) -> None:
        self._task = task
        self._most_bytes = STAGE_BYTES // task.stage_tasks
        self._framer: Framer | None = Framer(self._most_bytes, 0, keyed=by_group)
        self._groups = producer.trace_groups() if by_group else None

    def passing(self, batches: WriterBatches) -> Iterator[Any]:
        """Pass on the batches. If the copy is whole after the last, it goes to the task's blocks."""
        batches.copy = self._framer
        for batch in batches:
            if self._framer and not self._add(self._framer, batch, batches):
                self._framer = batches.copy = None
                if self._groups:
                    self._groups.stop()
            yield batch
        if self._framer and (frame := self._framer.take()):
            self._task.blocks.append(COPY, frame)

    def _add(self, framer: Framer, batch: PairBatch | object, batches: WriterBatches) -> bool:
        """Add a batch to the copy, and return whether the copy is still whole and small."""
        if isinstance(batch, Spelled | SpelledByFolder):  # The core has added those pairs.
            return not framer.over_budget
        if not isinstance(batch, list):  # Tables are never made into objects only for this.
            return False
        try:
            if self._groups:
                framer.add_pairs(zip(self._groups.keys_of(batch, batches.origin_of), batch, strict=True))
            else:
                framer.add_pairs(batch)
        except Exception:  # A pair need not pickle in order to be written.
            return False
        return not framer.over_budget
