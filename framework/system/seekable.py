"""A base for files whose bytes are fetched from elsewhere."""

import io
import os
from typing import Any


class Seekable(io.RawIOBase):
    def __init__(self, size_bytes: int) -> None:
        self._position, self._size_bytes = 0, size_bytes

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        """From `_position` on. Empty only at the end."""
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
        self._position = offset + (0, self._position, self._size_bytes)[whence]
        return self._position
