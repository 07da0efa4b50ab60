"""Lets a resumed job take a slow task up where it had got to.

Once a task has run for a while, it appends the result of each call of a slow mapper to a file among the kept
tasks. Every so often it writes a record beside that, as for a finished task, and the two are a **savepoint**.
A task that resumes from one reads its input again, and replays each result whose records are the same
(`replaying.py`).
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

import msgspec

from framework.blocks import FIXED_SALT, BadFrame, FrameWriter, read_frames
from framework.executor.context import TaskContext
from mapreduce.shipping.generators import STREAMS
from mapreduce.tasks.reuse.calls import unseen

SAVE_EVERY_S = 10.0  # A task saves nothing before it has run for so long.
SUFFIX = ".results"


class Entry(msgspec.Struct, array_like=True):
    """The result of one call. Those of one step are in the order of their numbers."""

    step: int
    number: int  # of the call's first record, among those of its task
    digest: bytes  # of its records
    result: bytes  # a pickle of its pairs and counts


class Savepoint:
    """Holds what one task saves, and what an earlier run of it has saved."""

    def __init__(
        self,
        task: TaskContext,
        earlier: Path | None,
        new_path: Callable[[], Path],
        write_record: Callable[[Path, int], None],
        most_bytes: int,
    ) -> None:
        """`write_record` is given the file of results, and its size so far."""
        self.path: Path | None = None
        self._task, self._earlier, self._most_bytes = task, earlier, most_bytes
        self._new_path, self._write_record = new_path, write_record
        self._record_at = time.monotonic() + SAVE_EVERY_S
        self._begins_at = 0 if earlier else self._record_at
        self._is_open = True

    @property
    def has_begun(self) -> bool:
        return time.monotonic() >= self._begins_at

    def add(self, entry: Entry) -> bool:
        """Append an entry, and return whether any more are wanted."""
        try:
            with unseen():
                self._is_open = self._is_open and self._append(entry)
        except OSError:  # Not saving only costs the next run time.
            self._is_open = False
        return self._is_open

    def _append(self, entry: Entry) -> bool:
        if not self.path:
            self.path = self._new_path()
            self._file = self._task.cleanup.enter_context(self.path.open("wb"))
            self._frames = FrameWriter(self._file, FIXED_SALT)
        self._frames.write(msgspec.msgpack.encode(entry))
        if time.monotonic() >= self._record_at:
            if STREAMS.get().may_have_drawn():  # After a replay, later records would get the same numbers.
                return False
            self._file.flush()
            self._write_record(self.path, self._frames.size_bytes)
            self._record_at = time.monotonic() + SAVE_EVERY_S
        return self._frames.size_bytes < self._most_bytes

    def earlier_entries(self, step: int) -> Iterator[Entry]:
        """Yield what the earlier run has saved for a step, up to any damage."""
        if not self._earlier:
            return
        with unseen():
            file, size_bytes = self._earlier.open("rb"), self._earlier.stat().st_size
        with file, suppress(BadFrame):
            for frame in read_frames(file, FIXED_SALT, size_bytes):
                if (entry := msgspec.msgpack.decode(frame, type=Entry)).step == step:
                    yield entry


SAVEPOINT = ContextVar[Savepoint | None]("savepoint", default=None)  # of the running task, if it may have one
