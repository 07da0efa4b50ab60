"""Named partitions of a step that later steps read too: its pairs are kept first, and written afterwards."""

from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from framework.executor.context import TaskContext
from mapreduce.core.pickling import dumps, loads
from mapreduce.tasks.operators.producer import Producer, Replayed
from mapreduce.tasks.sinks.blocks import InOrder, keep_in_order

NAMES = 1  # the block that has each name, and how many frames of block 0 are its own


class NamedSink(Protocol):
    def write(self, name: str | int, producer: Producer, task: TaskContext) -> None: ...


@dataclass(frozen=True)
class KeepNamed(InOrder):
    def write(self, name: str | int, producer: Producer, task: TaskContext) -> None:
        task.blocks.append(NAMES, dumps((name, keep_in_order(producer, 0, task).frames)))


@dataclass(frozen=True)
class WriteNamed:
    stage: str
    sink: NamedSink
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        frames = task.frames(self.stage)
        for name, count in map(loads, task.frames(self.stage, NAMES)):
            self.sink.write(name, Replayed(islice(frames, count), self.budget_bytes, task), task)
