"""A seekable stream over bytes that come in chunks."""

import io
import os
from collections.abc import Callable, Iterator
from typing import Any


class Chunked(io.RawIOBase):
    """`chunks_from` gives the chunks from a position on.

    With no `size_bytes`, as when they are being decompressed, it is only ever asked for position 0.
    """

    def __init__(self, chunks_from: Callable[[int], Iterator[bytes]], size_bytes: int | None = None) -> None:
        self._chunks_from, self._size_bytes, self._jumps = chunks_from, size_bytes, size_bytes is not None
        self._position = 0
        self._restart(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        while whence == os.SEEK_END and self._size_bytes is None:
            if not self._next():
                self._size_bytes = self._start
        if (position := offset + (0, self._position, self._size_bytes or 0)[whence]) < 0:
            raise OSError(f"cannot seek to byte {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position < self._start or (self._jumps and self._position > self._start + len(self._chunk)):
            self._restart(self._position if self._jumps else 0)
        while (offset := self._position - self._start) >= len(self._chunk):
            if not self._next():
                return 0
        piece = self._chunk[offset : offset + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _restart(self, position: int) -> None:
        self._chunks, self._start, self._chunk = self._chunks_from(position), position, memoryview(b"")

    def _next(self) -> bool:
        self._start += len(self._chunk)
        self._chunk = memoryview(next(self._chunks, b""))
        return bool(self._chunk)
