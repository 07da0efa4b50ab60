"""An attempt's blocks: one indexed, checksummed file, published by rename.

The file is the blocks one after another, an index entry for each, and a footer. A block is a run of frames,
each behind its length.
"""

import os
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from msgspec import Struct
from xxhash import xxh3_64, xxh3_64_intdigest

from framework.errors import BlockLost

CHUNK_BYTES = 1 << 20
WHOLE_FILE = -1  # in place of a block's number; whoever reads the copy checks its blocks
_LENGTH = struct.Struct("<Q")
_ENTRY = struct.Struct("<QQQ")  # offset, size, checksum
_FOOTER = struct.Struct("<QQ")  # number of entries, checksum of that number
_EMPTY = xxh3_64_intdigest(b"")

Opener = Callable[..., BinaryIO]
_open_raw = cast(Opener, partial(open, buffering=0))


class Block(Struct, frozen=True):
    """One block of one attempt, in a file on this machine."""

    attempt: str
    path: str
    offset: int
    size_bytes: int
    checksum: int

    def verify(self) -> None:
        digest = xxh3_64()
        try:
            if self.size_bytes:
                with open(self.path, "rb", buffering=0) as file:
                    for chunk in _chunks(file, self.offset, self.size_bytes):
                        digest.update(chunk)
        except (OSError, OverflowError) as error:
            raise _lost(self.attempt, f"unreadable ({error})") from None
        if digest.intdigest() != self.checksum:
            raise _lost(self.attempt, "damaged")

    def frames(self) -> Iterator[bytes]:
        position, end = self.offset, self.offset + self.size_bytes
        if position == end:
            return
        try:
            with open(self.path, "rb") as file:
                file.seek(position)
                while position < end:
                    (length,) = _LENGTH.unpack(file.read(_LENGTH.size))
                    frame = file.read(length)
                    if len(frame) < length:
                        raise _lost(self.attempt, "cut short")
                    position += _LENGTH.size + length
                    yield frame
        except (OSError, struct.error) as error:
            raise _lost(self.attempt, f"unreadable ({error})") from None


def locate(path: Path | str, attempt: str, number: int, opener: Opener = _open_raw) -> Block:
    """Look a block up in its file's index. One that the attempt never wrote to is empty."""
    if number == WHOLE_FILE:
        return Block(attempt, str(path), 0, os.path.getsize(path), 0)
    found = read_index(path, attempt, slice(number, number + 1), opener)
    return found[0] if found else Block(attempt, str(path), 0, 0, _EMPTY)


def read_index(
    path: Path | str, attempt: str, numbers: slice = slice(None), opener: Opener = _open_raw
) -> list[Block]:
    try:
        with opener(path, "rb") as file:
            index_end = file.seek(-_FOOTER.size, os.SEEK_END)
            entries, check = _FOOTER.unpack(file.read())
            if check != xxh3_64_intdigest(_LENGTH.pack(entries)):
                raise _lost(attempt, "damaged")
            wanted = range(entries)[numbers]
            file.seek(index_end - (entries - wanted.start) * _ENTRY.size)
            index = list(_ENTRY.iter_unpack(file.read(len(wanted) * _ENTRY.size)))
    except OSError as error:
        raise _lost(attempt, f"unreadable ({error.strerror})") from None
    if any(offset + size_bytes > index_end for offset, size_bytes, _ in index):
        raise _lost(attempt, "damaged")
    return [Block(attempt, str(path), *entry) for entry in index]


class BlockWriter:
    """Takes frames for any block in any order."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "blocks"
        self._file = self._path.open("w+b")
        self._extents: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._digests: defaultdict[int, xxh3_64] = defaultdict(xxh3_64)
        self.size_bytes = 0

    def append(self, number: int, frame: bytes) -> None:
        for part in (_LENGTH.pack(len(frame)), frame):
            self._file.write(part)
            self._digests[number].update(part)
        start, extents = self.size_bytes, self._extents[number]
        self.size_bytes += _LENGTH.size + len(frame)
        if extents and extents[-1][1] == start:
            start = extents.pop()[0]
        extents.append((start, self.size_bytes))

    def publish(self, path: Path) -> int:
        """Returns a digest of all the blocks."""
        if any(len(extents) > 1 for extents in self._extents.values()):
            self._gather()
        index, digest = bytearray(), xxh3_64()
        entries = max(self._extents, default=-1) + 1
        for number in range(entries):
            ((start, end),) = self._extents.get(number, [(0, 0)])
            checksum = self._digests[number].intdigest() if end else _EMPTY
            index += _ENTRY.pack(start, end - start, checksum)
            digest.update(_LENGTH.pack(checksum))
        self._file.write(index + _FOOTER.pack(entries, xxh3_64_intdigest(_LENGTH.pack(entries))))
        self._file.close()
        self._path.rename(path)
        return digest.intdigest()

    def close(self) -> None:
        self._file.raw.close()  # without a flush, which may be what failed

    def _gather(self) -> None:
        """Make each block one stretch of the file, so that it can be served with one read."""
        self._path.unlink()
        with self._file as scattered:
            self._file = self._path.open("w+b")
            for extents in self._extents.values():
                offset = self._file.tell()
                for start, end in extents:
                    self._file.writelines(_chunks(scattered, start, end - start))
                extents[:] = [(offset, self._file.tell())]


def _chunks(file: BinaryIO, offset: int, size_bytes: int) -> Iterator[bytes]:
    file.seek(offset)
    while size_bytes and (chunk := file.read(min(size_bytes, CHUNK_BYTES))):
        size_bytes -= len(chunk)
        yield chunk


def _lost(attempt: str, what: str) -> BlockLost:
    return BlockLost(f"the blocks of attempt {attempt} are {what}", (attempt,))
