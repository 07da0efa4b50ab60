"""A task's blocks, copied to the output's staging and back. That place outlives every worker and master."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from xxhash import xxh3_64

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.core.pickling import dumps, loads
from mapreduce.graph.layout import broadcast_to
from mapreduce.storage.output import Output

_HEAD = struct.Struct("<QQ")  # a frame's block, and its length


class Saved(NamedTuple):
    file: str
    size_bytes: int
    checksum: int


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
        digest, size_bytes = xxh3_64(), 0
        with self.outputs[-1].create(name, task) as file:
            for block in range(broadcast_to(self.partitions)):
                for frame in task.frames(stage, block):
                    for part in (_HEAD.pack(block, len(frame)), frame):
                        file.write(part)
                        digest.update(part)
                        size_bytes += len(part)
        return Saved(name, size_bytes, digest.intdigest())


@dataclass(frozen=True)
class Restore:
    outputs: list[Output]

    def __call__(self, task: TaskContext) -> None:
        saved: Saved = loads(task.args)
        digest, left_bytes = xxh3_64(), saved.size_bytes
        with self.outputs[-1].open(saved.file, task) as file:
            while left_bytes > 0 and len(head := file.read(_HEAD.size)) == _HEAD.size:
                block, length = _HEAD.unpack(head)
                frame = file.read(min(length, left_bytes))
                digest.update(head)
                digest.update(frame)
                task.blocks.append(block, frame)
                left_bytes -= len(head) + length
        if digest.intdigest() != saved.checksum:
            raise TaskError(
                f"Job failed: its checkpoint in {self.outputs[-1].name} has been changed or damaged."
            )
