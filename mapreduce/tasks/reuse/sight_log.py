"""The file in which a task process notes what it has seen. Each kept task says how much of it counts.

A **sight** is one thing on the machine, such as a file or a variable, that the user's code has looked at. Its
**stamp** is the state that it had then.
"""

import io
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from framework.blocks import FIXED_SALT, FrameWriter, read_frames
from mapreduce.tasks.reuse.stamps import Sight, Stamp
from mapreduce.tasks.reuse.watch import Watch


class SightLog:
    """Writes down what a process's `Watch` has seen, with one frame for each task that has added to it."""

    def __init__(self, watch: Watch) -> None:
        self.watch, self.name = watch, f"seen-{os.urandom(6).hex()}"
        self.imported: set[str] = set()  # by the process's helpers, or by the runs that it goes on from
        self._unsaved = io.BytesIO()
        self._frames = FrameWriter(self._unsaved, FIXED_SALT)

    @property
    def size_bytes(self) -> int:
        return self._frames.size_bytes

    def settle(self) -> None:
        """Add a frame for what the task that has just ended has seen. It stays in memory until `save`."""
        self.add(self.watch.settle())

    def add(self, sights: list[tuple[Sight, Stamp]]) -> None:
        if sights:
            self._frames.write(msgspec.msgpack.encode(sights))

    def save(self, folder: Path) -> None:
        """Bring the file up to date. If that fails, the next call writes the same bytes again."""
        if not (unsaved := self._unsaved.getvalue()):
            return
        with open(os.open(folder / self.name, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(self.size_bytes - len(unsaved))
            file.write(unsaved)
        self._unsaved.seek(0)
        self._unsaved.truncate()


def read_sights(path: Path, start: int, end: int) -> Iterator[tuple[int, list[tuple[Sight, Stamp]]]]:
    """Yield each frame between two offsets of a log, as the offset of its end and the sights in it."""
    with path.open("rb") as file:
        file.seek(start)
        for frame in read_frames(file, FIXED_SALT, end, start):
            yield file.tell(), msgspec.msgpack.decode(frame, type=list[tuple[Sight, Stamp]])
