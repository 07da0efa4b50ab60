"""Saves a task's blocks to files for a checkpoint, and restores them.

The files lie where the output is staged, since that place outlives every worker and master.
"""

import struct
from dataclasses import dataclass

from framework.blocks import ASIDE, BadFrame, FrameWriter, read_frames
from framework.errors import ScratchDamaged
from framework.executor.context import TaskContext
from mapreduce.core.pickling import dumps
from mapreduce.graph.layout import broadcast_to
from mapreduce.storage.output import Output
from mapreduce.tasks.arguments import Arguments

_BLOCK = struct.Struct("<q")  # Each of a block's frames follows one that has the block's number.


@dataclass(frozen=True)
class Saved(Arguments):
    """A checkpoint's file, which has all the blocks of one task."""

    file: str
    size_bytes: int
    salt: int  # what the checksums of its frames were seeded with


@dataclass(frozen=True)
class Saving(Arguments):
    """The stages whose blocks a task is to save, and an older file that it is to remove."""

    stages: tuple[str, ...]
    obsolete: Saved | None


@dataclass(frozen=True)
class Save:
    """The task that copies one partition's blocks to files."""

    output: Output  # the job's last output, whose staged files stay until all outputs are committed
    partitions: int

    def __call__(self, task: TaskContext) -> None:
        saving = Saving.of(task)
        if saving.obsolete:
            self.output.remove(saving.obsolete.file, task)
        files = [self._save(stage, f"{task.attempt.id}-{n}", task) for n, stage in enumerate(saving.stages)]
        task.blocks.append(0, dumps(files))

    def _save(self, stage: str, name: str, task: TaskContext) -> Saved:
        with self.output.create(name, task) as file:
            writer = FrameWriter(file)
            # The broadcast block of a partition past the last is one past the highest block number.
            for block in range(ASIDE, broadcast_to(self.partitions)):
                for frame in task.frames(stage, block):
                    writer.write(_BLOCK.pack(block))
                    writer.write(frame)
        return Saved(name, writer.size_bytes, writer.salt)


@dataclass(frozen=True)
class Restore:
    """The task that turns a checkpoint's file back into blocks."""

    output: Output

    def __call__(self, task: TaskContext) -> None:
        saved = Saved.of(task)
        try:
            with self.output.open(saved.file, task) as file:
                frames = read_frames(file, saved.salt, saved.size_bytes)
                for number in frames:
                    (block,) = _BLOCK.unpack(number)
                    task.blocks.append(block, next(frames))
        except BadFrame:
            # A checkpoint cannot be made again, but the damage may be only in this worker's copy of it.
            raise ScratchDamaged(
                f"its checkpoint in {self.output.name} has been changed or damaged"
            ) from None
