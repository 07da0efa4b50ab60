"""A seekable stream over bytes that come in chunks."""

import os
from collections.abc import Callable, Iterator

from framework.system.seekable import Seekable


class Chunked(Seekable):
    """`chunks_from` gives the chunks from a position on.

    With no `size_bytes`, as when they are being decompressed, it is only ever asked for position 0.
    """

    def __init__(self, chunks_from: Callable[[int], Iterator[bytes]], size_bytes: int | None = None) -> None:
        super().__init__(size_bytes or 0)
        self._chunks_from = chunks_from
        self._jumps = self._sized = size_bytes is not None
        self._restart(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        while whence == os.SEEK_END and not self._sized:
            if not self._next():
                self._size_bytes, self._sized = self._start, True
        if (position := offset + (0, self._position, self._size_bytes)[whence]) < 0:
            raise OSError(f"cannot seek to byte {position}")
        self._position = position
        return position

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        if self._position < self._start or (self._jumps and self._position > self._start + len(self._chunk)):
            self._restart(self._position if self._jumps else 0)
        while (offset := self._position - self._start) >= len(self._chunk):
            if not self._next():
                return b""
        return self._chunk[offset : offset + most_bytes]

    def _restart(self, position: int) -> None:
        self._chunks, self._start, self._chunk = self._chunks_from(position), position, memoryview(b"")

    def _next(self) -> bool:
        self._start += len(self._chunk)
        self._chunk = memoryview(next(self._chunks, b""))
        return bool(self._chunk)
