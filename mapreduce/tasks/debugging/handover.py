"""`pdb=True`: a failing task sends its input blocks to the submitter, whose `Debugger` runs it again.

It does so before it reports the failure, since that ends the job and frees the blocks on every worker. Input
files need no copy: the submitter has listed them, and so can read them.
"""

import os
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from framework.blocks import CHUNK_BYTES, Block
from framework.errors import BlockLost, TaskError
from framework.executor.context import TaskContext
from framework.plan import Assignment
from mapreduce.tasks.calling.errors import user_frames

SERVICE = "debugger"


class Chunk(Struct, frozen=True, tag=True):
    """A piece of the one file that has all the attempt's input blocks."""

    attempt: str
    offset: int
    data: bytes


class Inputs(Struct, frozen=True, tag=True):
    """The last message, which says where in that file each block is."""

    assignment: Assignment
    # For each fetch: the attempt that was read, the range of block numbers, and the blocks as in that file.
    blocks: list[tuple[str, int, int, list[Block]]]


def has_frames_to_debug(error: TaskError) -> bool:
    """Return whether the error comes from an exception in the user's code."""
    return error.__cause__ is not None and bool(user_frames(error.__cause__))


def send_inputs(task: TaskContext) -> None:
    """Send the task's assignment, and all the blocks that it has read, to the submitter."""
    with suppress(BlockLost, TaskError, OSError):  # The user's error must be reported whatever happens.
        # An earlier task of this process may have loaded a side input, in `setup_process`.
        for stage in task.sources.keys() - {stage for stage, _, _ in task.fetched}:
            task.fetch(stage)
        upload = _Upload(task)
        blocks = [
            (attempt, numbers.start, numbers.stop, list(map(upload.add, found)))
            for (_, attempt, numbers), found in task.fetched.items()
        ]
        upload.flush()
        task.call(SERVICE, msgspec.msgpack.encode(Inputs(task.assignment, blocks)))


class _Upload:
    """Sends blocks to the submitter in chunks, as one file."""

    def __init__(self, task: TaskContext) -> None:
        self._task, self._sent_bytes, self._held = task, 0, bytearray()

    def add(self, block: Block) -> Block:
        """Add a block to the file, and return it with its place there."""
        copy = replace(block, path="", offset=self._sent_bytes + len(self._held))
        with open(block.path, "rb") as file:
            for start in range(0, block.size_bytes, CHUNK_BYTES):
                size_bytes = min(CHUNK_BYTES, block.size_bytes - start)
                self._held += os.pread(file.fileno(), size_bytes, block.offset + start)
                if len(self._held) >= CHUNK_BYTES:
                    self.flush()
        return copy

    def flush(self) -> None:
        chunk = Chunk(self._task.attempt.id, self._sent_bytes, bytes(self._held))
        self._task.call(SERVICE, msgspec.msgpack.encode(chunk))
        self._sent_bytes += len(self._held)
        self._held.clear()
