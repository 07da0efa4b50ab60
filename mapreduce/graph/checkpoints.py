"""A task's blocks, copied to the output's staging and back. That place outlives every worker and master."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from framework.blocks import BadFrame, FrameWriter, read_frames
from framework.errors import ScratchDamaged
from framework.executor.context import TaskContext
from mapreduce.core.pickling import dumps, loads
from mapreduce.graph.layout import broadcast_to
from mapreduce.storage.output import Output

_BLOCK = struct.Struct("<Q")  # Each of a block's frames follows one that has the block's number.


class Saved(NamedTuple):
    file: str
    size_bytes: int
    salt: int


class Saving(NamedTuple):
    stages: tuple[str, ...]
    obsolete: Saved | None


@dataclass(frozen=True)
class Save:
    outputs: list[Output]  # The last is used, since it is the last to be committed.
    partitions: int

    def __call__(self, task: TaskContext) -> None:
        stages, obsolete = loads(task.args)
        if obsolete:
            self.outputs[-1].remove(obsolete.file, task)
        files = [self._save(stage, f"{task.attempt.id}-{n}", task) for n, stage in enumerate(stages)]
        task.blocks.append(0, dumps(files))

    def _save(self, stage: str, name: str, task: TaskContext) -> Saved:
        with self.outputs[-1].create(name, task) as file:
            writer = FrameWriter(file)
            for block in range(broadcast_to(self.partitions)):
                for frame in task.frames(stage, block):
                    writer.write(_BLOCK.pack(block))
                    writer.write(frame)
        return Saved(name, writer.size_bytes, writer.salt)


@dataclass(frozen=True)
class Restore:
    outputs: list[Output]

    def __call__(self, task: TaskContext) -> None:
        saved: Saved = loads(task.args)
        output = self.outputs[-1]
        try:
            with output.open(saved.file, task) as file:
                frames = read_frames(file, saved.salt, saved.size_bytes)
                for number in frames:
                    (block,) = _BLOCK.unpack(number)
                    task.blocks.append(block, next(frames))
        except BadFrame:
            # A checkpoint cannot be made again, but the damage may be only in this worker's copy of it.
            raise ScratchDamaged(f"its checkpoint in {output.name} has been changed or damaged") from None
