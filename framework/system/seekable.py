"""A base for files whose bytes are fetched from elsewhere."""

import io
import os
from typing import Any


class Seekable(io.RawIOBase):
    """A read-only file of known size, whose subclass supplies the bytes in `read_some`."""

    def __init__(self, size_bytes: int) -> None:
        self._position, self._size_bytes = 0, size_bytes

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        """Return at most so many bytes from `_position` on, without moving it. Empty only at the end."""
        raise NotImplementedError

    def readinto(self, buffer: Any) -> int:
        data = self.read_some(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size_bytes}
        self._position = origins[whence] + offset
        return self._position
