"""A base for files whose bytes are fetched from elsewhere."""

import io
import os


class Seekable(io.RawIOBase):
    """A subclass gives `readinto`, which reads from `_position` and moves it on."""

    def __init__(self, size_bytes: int) -> None:
        self._position, self._size_bytes = 0, size_bytes

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size_bytes)[whence]
        return self._position
