"""Streams of bytes that wait on disk as frames, for code that wants an ordinary file.

Every frame but the last has FRAME_BYTES of the stream, so a reader can seek without an index.
"""

import io
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from framework.blocks import HEADER_BYTES, FrameWriter, read_frames
from framework.executor.spills import Spills
from framework.system.seekable import Seekable

FRAME_BYTES = 1 << 17

# A guard goes around each use of one file, and turns its errors into those that the file's owner raises.
Guard = Callable[[], AbstractContextManager[None]]


def stored_bytes(size_bytes: int) -> int:
    """Return how much of a file the first `size_bytes` of a stream take."""
    return size_bytes + HEADER_BYTES * math.ceil(size_bytes / FRAME_BYTES)


class StreamWriter(io.RawIOBase):
    """Writes a stream to a file as frames. Closing it before `finish` abandons the file."""

    def __init__(self, file: io.BufferedWriter, guard: Guard) -> None:
        self._file, self._guard = file, guard
        self._frames = FrameWriter(self._file)
        self._pending = bytearray()
        self.salt = self._frames.salt
        self.size_bytes = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size_bytes

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        rest = view
        while len(rest) >= (room_bytes := FRAME_BYTES - len(self._pending)):
            head, rest = rest[:room_bytes], rest[room_bytes:]
            self._write_frame(self._pending + head if self._pending else head)
        self._pending += rest
        self.size_bytes += len(view)
        return len(view)

    def finish(self) -> None:
        """Write the last frame, and close the file."""
        if self._pending:
            self._write_frame(self._pending)
        with self._guard():
            self._file.close()

    def close(self) -> None:
        self._file.raw.close()  # A flush is left out, since it may be what failed.
        super().close()

    def _write_frame(self, frame: bytearray | memoryview) -> None:
        with self._guard():
            self._frames.write(frame)
        self._pending.clear()


def create_stream(path: Path, guard: Guard) -> StreamWriter:
    """Create a file, and return a writer of one stream to it."""
    with guard():
        return StreamWriter(path.open("wb"), guard)


def open_stream(path: Path, salt: int, size_bytes: int, guard: Guard) -> BinaryIO:
    """Open the stream that a StreamWriter with this salt and size has finished."""
    with guard():
        file = path.open("rb")
    return io.BufferedReader(_StreamReader(file, salt, size_bytes, guard), FRAME_BYTES)


class _StreamReader(Seekable):
    """Reads a stream from its frames, of which it holds one at a time."""

    def __init__(self, file: BinaryIO, salt: int, size_bytes: int, guard: Guard) -> None:
        super().__init__(size_bytes)
        self._file, self._salt, self._guard = file, salt, guard
        self._number = -1  # of the frame that is held
        self._frame = memoryview(b"")

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        before = self._position
        if super().seek(offset, whence) < 0:  # Readers that look for a footer expect what a real file raises.
            self._position = before
            raise OSError("cannot seek before the start of the file")
        return self._position

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        """Return bytes from the present position, without moving it, and from one frame only."""
        if self._position >= self._size_bytes:
            return b""
        number, offset = divmod(self._position, FRAME_BYTES)
        if number != self._number:
            self._frame = memoryview(self._read_frame(number))
            self._number = number
        return self._frame[offset : offset + most_bytes]

    def close(self) -> None:
        self._file.close()
        super().close()

    def _read_frame(self, number: int) -> bytes:
        start = stored_bytes(number * FRAME_BYTES)
        with self._guard():
            self._file.seek(start)
            return next(read_frames(self._file, self._salt, stored_bytes(self._size_bytes), start))


class Spool(io.RawIOBase):
    """A stream that a task writes and then reads. It goes to a spill file once it is over `held_bytes`."""

    def __init__(self, spills: Spills, kind: str, held_bytes: int = 0) -> None:
        self._spills, self._kind, self._held_bytes = spills, kind, held_bytes
        self._held = io.BytesIO()
        self._spilled: _Spilled | None = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._spilled.stream.tell() if self._spilled else self._held.tell()

    def write(self, data: Any) -> int:
        if not self._spilled:
            if self._held.tell() + len(data) <= self._held_bytes:
                return self._held.write(data)
            path = self._spills.create(self._kind)
            self._spilled = _Spilled(path, create_stream(path, partial(self._spills.guard, path)))
            self._spilled.stream.write(self._held.getvalue())
            self._held.close()
        return self._spilled.stream.write(data)

    def finish(self) -> None:
        """Close its file until `reader` is called, for a task that keeps many spools."""
        if self._spilled:
            self._spilled.stream.finish()

    def reader(self) -> BinaryIO:
        """Return all that was written, as a seekable file that outlasts the spool. Call it once."""
        if not self._spilled:
            return io.BytesIO(self._held.getvalue())
        path, stream = self._spilled
        stream.finish()
        reader = open_stream(path, stream.salt, stream.size_bytes, partial(self._spills.guard, path))
        path.unlink(missing_ok=True)  # Its space is then freed when the reader is closed.
        return reader

    def close(self) -> None:
        if self._spilled:
            self._spilled.path.unlink(missing_ok=True)
            self._spilled.stream.close()
        self._held.close()
        super().close()


class _Spilled(NamedTuple):
    """The file that a spool has gone to, and its writer."""

    path: Path
    stream: StreamWriter
