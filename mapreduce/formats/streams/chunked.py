"""A seekable stream over bytes that come in chunks."""

import os
from collections.abc import Callable, Iterator

from framework.system.seekable import Seekable


class Chunked(Seekable):
    """Makes a stream of the chunks that `chunks_from` gives from a position on.

    With no `size_bytes`, as when the chunks are being decompressed, `chunks_from` is only ever asked for
    position 0. A seek backwards then starts again from there.
    """

    def __init__(self, chunks_from: Callable[[int], Iterator[bytes]], size_bytes: int | None = None) -> None:
        super().__init__(size_bytes or 0)
        self._chunks_from = chunks_from
        self._can_jump = size_bytes is not None
        self._knows_size = size_bytes is not None
        self._restart(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset
        if whence == os.SEEK_CUR:
            position += self._position
        elif whence == os.SEEK_END:
            position += self._find_size()
        elif whence != os.SEEK_SET:
            raise ValueError(f"cannot seek with whence={whence}")
        if position < 0:
            raise OSError(f"cannot seek to byte {position}")
        self._position = position
        return position

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        """Return some bytes from the present position, restarting the chunks if a seek calls for it."""
        is_behind = self._position < self._chunk_start
        if self._can_jump and (is_behind or self._position > self._chunk_start + len(self._chunk)):
            self._restart(self._position)
        elif is_behind:
            self._restart(0)
        while self._position >= self._chunk_start + len(self._chunk):
            if not self._next_chunk():
                return b""
        offset = self._position - self._chunk_start
        return self._chunk[offset : offset + most_bytes]

    def _find_size(self) -> int:
        """Return the size of the stream, reading to its end if that is the only way to learn it."""
        if not self._knows_size:
            while self._next_chunk():
                pass
            self._size_bytes, self._knows_size = self._chunk_start, True
        return self._size_bytes

    def _restart(self, position: int) -> None:
        self._chunks = self._chunks_from(position)
        self._chunk_start = position
        self._chunk = memoryview(b"")

    def _next_chunk(self) -> bool:
        """Move on to the next chunk, and return whether there was one."""
        self._chunk_start += len(self._chunk)
        self._chunk = memoryview(next(self._chunks, b""))
        return bool(self._chunk)
