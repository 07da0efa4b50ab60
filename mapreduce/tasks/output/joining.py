"""Joins an output's small parts into one at the commit, from copies of their pairs, and numbers the parts.

The numbers start at 0. Each task has written its part already, so nothing is lost where there is no copy.

A task's **copy** is a block with the pairs of its part, which it makes only while they are few. Copies that
are "in order" are written one after another. Those "by group" come from reduce tasks, and hold each pair
under the key that the reducer was called with, so they are merged by that key.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import msgspec

from framework.blocks import Block
from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.core.native import Collector
from mapreduce.core.ordering import By, Ordering
from mapreduce.core.sorter import Sorter
from mapreduce.frozen import frozen
from mapreduce.tasks.calling.errors import nowhere, user_code, user_function
from mapreduce.tasks.calling.respelling import Respelling
from mapreduce.tasks.output.copies import COPY
from mapreduce.tasks.output.parts import Parts, Staged
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.stored import Replayed

SMALL_OUTPUT_BYTES = 5 << 20  # One task writes it again, so it must not take long.
MERGED_FRAME_BYTES = 8 << 10  # so that few pairs are objects at once


class _Written(NamedTuple):
    """What one task has written."""

    parts: list[Staged]  # one, or one for each partition folder
    copy: Block | None = None  # the copy of its pairs, which is empty if it made none

    @property
    def is_joinable(self) -> bool:
        """Whether all of its pairs, if any, can be had again."""
        return bool(self.copy and self.copy.size_bytes) or not any(part.records for part in self.parts)


@frozen
class Joining:
    """How the parts of one output are joined."""

    parts: Parts
    budget_bytes: int
    sort_key: By | None = None

    def joined(self, stages: Sequence[str], task: TaskContext) -> list[Staged]:
        """Return the parts to commit, of those that these stages have written."""
        written = _written_by(stages, task)
        size_bytes = sum(part.size_bytes for each in written for part in each.parts)
        if self.parts.copying and len(written) > 1 and size_bytes <= SMALL_OUTPUT_BYTES:
            copies = [block for stage in stages for block in task.fetch(stage, COPY)]
            written = [each._replace(copy=copy) for each, copy in zip(written, copies, strict=True)]
            if self.parts.copying == "by group":  # Keys are spread by a hash, so any parts can be merged.
                written.sort(key=lambda each: not each.is_joinable)
            written = list(self._join_neighbours(written, task))
        with_parts = (each for each in written if each.parts)
        return [
            msgspec.structs.replace(part, label=number)
            for number, each in enumerate(with_parts)
            for part in each.parts
        ]

    def _join_neighbours(self, written: list[_Written], task: TaskContext) -> Iterator[_Written]:
        """Join each run of tasks whose pairs can be had again, and pass the others on in their order."""
        for is_joinable, run in groupby(written, lambda each: each.is_joinable):
            neighbours = list(run)
            if is_joinable and len(neighbours) > 1:
                yield from self._join(neighbours, task)
            else:
                yield from neighbours

    def _join(self, written: list[_Written], task: TaskContext) -> list[_Written]:
        """Write these tasks' pairs again as if one task had, or return them unchanged if that fails."""
        frames = task.read([each.copy for each in written if each.copy])
        try:
            if self.parts.copying == "by group":
                producer: Producer = _Merged(frames, self.sort_key, self.budget_bytes, task)
            else:
                producer = Replayed(frames, self.budget_bytes, task)
            return [_Written(list(replace(self.parts, copying=None).stage(0, producer, task)))]
        except TaskError:  # A value does not unpickle, say. That must not fail a job whose work is done.
            return written


def _written_by(stages: Sequence[str], task: TaskContext) -> list[_Written]:
    blocks = (block for stage in stages for block in task.fetch(stage))
    return [
        _Written([msgspec.msgpack.decode(frame, type=Staged) for frame in task.read([block])])
        for block in blocks
    ]


class _Merged(Producer):
    """The pairs of several reduce tasks, in the order that one task would have made them."""

    def __init__(self, frames: Iterator[bytes], sort_key: By | None, budget_bytes: int, task: TaskContext):
        super().__init__("reduce", budget_bytes)
        self._frames, self._sort_key, self._task = frames, sort_key, task

    def fill(self, out: Collector) -> Iterator[None]:
        functions = [user_function(self._sort_key, "sort_key", self._task)] if self._sort_key else []
        sorter = Sorter(self.budget_bytes, self._task.spills, Ordering(functions))
        respelling = Respelling(out, self._task, self.budget_bytes, by_group=True)
        with user_code(self.phase, nowhere, self._task):
            for frame in self._frames:
                sorter.add(frame)
        for frame in sorter.stream().frames(MERGED_FRAME_BYTES):
            with user_code(self.phase, nowhere, self._task):
                loop = respelling.loop_over(frame)
            yield from self._pauses(loop, self.phase, nowhere, self._task)
