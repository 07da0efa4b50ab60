"""Writes and reads a blob's bytes: frames of data, each with its checksum, alike on disk and on the wire.

Every frame is full but the last, which may be empty. The checksum depends on the blob's name and the
frame's place, so a copy that is cut short, reordered or another blob's is noticed too.
"""

import io
import time
from collections.abc import Callable
from typing import Any

from xxhash import xxh3_64, xxh3_64_digest, xxh3_64_intdigest

from framework.protocol.store_messages import Entry
from framework.system.seekable import Seekable

DATA_BYTES = 128 << 10
CHECKSUM_BYTES = 8
FRAME_BYTES = DATA_BYTES + CHECKSUM_BYTES
FRAMES_AT_ONCE = 32
BATCH_BYTES = FRAMES_AT_ONCE * FRAME_BYTES
MIN_FRAMES = 4  # how many frames a reader asks for at first, and after a jump


class Damaged(Exception):
    """Says that bytes from a disk or a worker do not match their checksum."""


def _checksum(blob: str, number: int, data: bytes | memoryview) -> bytes:
    return xxh3_64_digest(data, seed=xxh3_64_intdigest(blob.encode(), seed=number))


def unframe(blob: str, first: int, count: int, frames: bytes) -> list[memoryview]:
    """Return the data of `count` frames from the one numbered `first`, or of fewer if the blob ends there.

    Raises Damaged.
    """
    view, pieces = memoryview(frames), []
    for index in range(count):
        frame = view[index * FRAME_BYTES : (index + 1) * FRAME_BYTES]
        data = frame[:-CHECKSUM_BYTES]
        if frame[-CHECKSUM_BYTES:] != _checksum(blob, first + index, data):
            raise Damaged(blob)
        pieces.append(data)
        if len(data) < DATA_BYTES:
            break
    return pieces


class BlobWriter(io.RawIOBase):
    """Cuts what is written to it into frames. Only `finish` completes the blob.

    `send` takes an offset, some frames, and whether they are the last.
    """

    def __init__(self, blob: str, send: Callable[[int, bytes, bool], None]) -> None:
        self.blob, self._send = blob, send
        self.size_bytes = 0
        self.digest = xxh3_64()
        self._pending = bytearray()
        self._frames = 0  # how many have been sent

    def writable(self) -> bool:
        return True

    def write(self, buffer: Any) -> int:
        data = memoryview(buffer).cast("B")
        self.digest.update(data)
        self.size_bytes += len(data)
        for start in range(0, len(data), DATA_BYTES):
            self._pending += data[start : start + DATA_BYTES]
            if len(self._pending) >= FRAMES_AT_ONCE * DATA_BYTES:
                self._emit(FRAMES_AT_ONCE, last=False)
        return len(data)

    def finish(self) -> Entry:
        """Send the last frames, and return the blob's entry, which the master needs in order to name it."""
        self._emit(len(self._pending) // DATA_BYTES + 1, last=True)
        return Entry(self.blob, self.size_bytes, self.digest.hexdigest(), time.time())

    def _emit(self, count: int, *, last: bool) -> None:
        """Send the next `count` frames of the pending data."""
        view, self._pending = memoryview(self._pending), self._pending[count * DATA_BYTES :]
        parts: list[bytes | memoryview] = []
        for index in range(count):
            data = view[index * DATA_BYTES : (index + 1) * DATA_BYTES]
            parts += data, _checksum(self.blob, self._frames + index, data)
        self._send(self._frames * FRAME_BYTES, b"".join(parts), last)
        self._frames += count


class BlobReader(Seekable):
    """Reads a range of a blob. `fetch` takes the first frame and a count, and returns their checked data."""

    def __init__(self, fetch: Callable[[int, int], list[memoryview]], offset: int, size_bytes: int) -> None:
        super().__init__(size_bytes)
        self._fetch, self._offset = fetch, offset
        self._first = 0  # the number of the first frame that is held
        self._held: list[memoryview] = []

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        """Return bytes from the present position, out of one frame, which is fetched if need be."""
        if self._position >= self._size_bytes:
            return b""
        number, start = divmod(self._offset + self._position, DATA_BYTES)
        if not 0 <= number - self._first < len(self._held):
            # Read further ahead for as long as the reader goes straight on.
            count = MIN_FRAMES
            if number == self._first + len(self._held):
                count = min(FRAMES_AT_ONCE, max(MIN_FRAMES, 2 * len(self._held)))
            left = (self._offset + self._size_bytes - 1) // DATA_BYTES + 1 - number
            self._first, self._held = number, self._fetch(number, min(count, left))
        wanted = min(most_bytes, self._size_bytes - self._position)
        return self._held[number - self._first][start : start + wanted]
