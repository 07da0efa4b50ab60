"""Writes the records that a job has passed over to the folder of its `bad_records=`."""

from typing import BinaryIO

from msgspec.structs import replace

from framework.blocks import ASIDE
from framework.executor.context import TaskContext
from mapreduce.core.pickling import loads
from mapreduce.frozen import frozen
from mapreduce.storage.output import Output
from mapreduce.tasks.output.parts import hand_in, write_staged


@frozen
class WriteBadRecords:
    """The task that writes one folder's only part, from the lines that other tasks have put aside."""

    stages: tuple[str, ...]
    steps: tuple[int, ...]  # those that have this folder. A task may have run others too.
    output: Output

    def __call__(self, task: TaskContext) -> None:
        def fill(stream: BinaryIO) -> int:
            records = 0
            for stage in self.stages:
                for _, step, line in map(loads, task.frames(stage, ASIDE)):
                    if step in self.steps:
                        stream.write(line)
                        records += 1
            return records

        hand_in(replace(write_staged(self.output, 0, fill, task), extension=".jsonl"), task)
