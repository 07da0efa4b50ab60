"""Frames, in which bytes go to disk and come back, and the file that holds an attempt's blocks.

- A frame's header has its length and a checksum. A reader gets no frame before both have been checked.
- The checksum covers the frame's position in its sequence, and that sequence's salt, a random number. So a
  frame that has been moved, or that belongs to another sequence, is refused too.
- A reader is told the salt and the size of the sequence, so it notices a file that ends at a frame's end.

A block is one sequence of frames. An attempt's file has its blocks one after another, then an index with a
frame for each block, and last a frame with the number of blocks. It is published by rename.
"""

import io
import os
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO, cast

from msgspec import Struct, msgpack
from xxhash import xxh3_64_intdigest

from framework.errors import BlockLost, reporting_full_scratch

CHUNK_BYTES = 1 << 20
# In place of blocks' numbers, this asks for the whole file. Whoever reads the copy checks its blocks.
WHOLE_FILE = range(-2, -1)
ASIDE = -1  # the number of a block for whatever a task stores besides its output. It is first in the index.
FIXED_SALT = 0  # for a sequence whose reader cannot be told a random one

_HEADER = struct.Struct("<QQ")  # a frame's length and checksum
HEADER_BYTES = _HEADER.size
_ENTRY = struct.Struct("<QQQ")  # a block's offset, size and salt
_ENTRY_BYTES = HEADER_BYTES + _ENTRY.size
_FOOTER = struct.Struct("<Q")  # the number of entries
_FOOTER_BYTES = HEADER_BYTES + _FOOTER.size

Opener = Callable[..., BinaryIO]
_open_raw = cast(Opener, partial(open, buffering=0))


class BadFrame(ValueError):
    """A file does not hold the frames that were written to it. The text is "damaged" or "cut short"."""


class FrameWriter:
    """Writes one sequence of frames. Its reader will need `salt` and `size_bytes`."""

    def __init__(self, file: BinaryIO, salt: int | None = None) -> None:
        self._file = file
        # Seven bytes leave room to add a position.
        self.salt = int.from_bytes(os.urandom(7)) if salt is None else salt
        self.size_bytes = 0

    def write(self, frame: bytes | bytearray | memoryview) -> int:
        """Append a frame. Returns a digest of its content, which does not depend on the salt."""
        digest = xxh3_64_intdigest(frame)
        self._file.write(_HEADER.pack(len(frame), digest ^ (self.salt + self.size_bytes)))
        self._file.write(frame)
        self.size_bytes += HEADER_BYTES + len(frame)
        return digest


def read_frames(file: BinaryIO, salt: int, end: int, start: int = 0) -> Iterator[bytes]:
    """Yield the frames between two positions of a sequence, or raise BadFrame. The file is at `start`."""
    position = start
    while position < end:
        header = file.read(HEADER_BYTES)
        if len(header) < HEADER_BYTES:
            raise BadFrame("cut short")
        length, checksum = _HEADER.unpack(header)
        if position + HEADER_BYTES + length > end:
            raise BadFrame("damaged")
        frame = file.read(length)
        if len(frame) < length:
            raise BadFrame("cut short")
        if checksum != xxh3_64_intdigest(frame) ^ (salt + position):
            raise BadFrame("damaged")
        position += HEADER_BYTES + length
        yield frame


def framed(content: bytes) -> bytes:
    """Return the content as one frame, for a small file that is written and read whole."""
    stored = io.BytesIO()
    FrameWriter(stored, FIXED_SALT).write(content)
    return stored.getvalue()


def unframed(stored: bytes) -> bytes:
    """Return the content that `framed` was given, or raise BadFrame."""
    frames = list(read_frames(io.BytesIO(stored), FIXED_SALT, len(stored)))
    if len(frames) != 1:
        raise BadFrame("damaged")
    return frames[0]


class Block(Struct, frozen=True):
    """One block of one attempt, in a file on this machine."""

    attempt: str
    number: int
    path: str = ""  # An empty block may have no file.
    offset: int = 0
    size_bytes: int = 0
    salt: int = FIXED_SALT

    @property
    def end(self) -> int:
        return self.offset + self.size_bytes

    def frames(self) -> Iterator[bytes]:
        """Yield the block's frames, or raise BlockLost."""
        return frames_of([self])

    def verify(self) -> None:
        """Raise BlockLost unless every frame can be read."""
        for _ in self.frames():
            pass


def frames_of(blocks: Iterable[Block]) -> Iterator[bytes]:
    """Yield the frames of each block in turn, or raise BlockLost. Neighbours share one open file."""
    filled = (block for block in blocks if block.size_bytes)
    for (attempt, path), neighbours in groupby(filled, attrgetter("attempt", "path")):
        try:
            with open(path, "rb") as file:
                for block in neighbours:
                    file.seek(block.offset)
                    yield from read_frames(file, block.salt, block.size_bytes)
        except BadFrame as error:
            raise _lost(attempt, str(error)) from None
        except OSError as error:
            raise _lost(attempt, f"unreadable ({error})") from None


def locate(path: Path | str, attempt: str, number: int) -> Block:
    """Look a block up in its file's index, or raise BlockLost. One that was never written to is empty."""
    found = read_index(path, attempt, range(number, number + 1))
    return found[0] if found else Block(attempt, number)


def locate_range(path: Path | str, attempt: str, numbers: range, opener: Opener = _open_raw) -> list[Block]:
    """Return those of a file's blocks with these numbers that are not empty, in order, or raise BlockLost."""
    if numbers == WHOLE_FILE:
        return [Block(attempt, numbers.start, str(path), size_bytes=os.path.getsize(path))]
    return [block for block in read_index(path, attempt, numbers, opener) if block.size_bytes]


def read_index(
    path: Path | str, attempt: str, numbers: range | None = None, opener: Opener = _open_raw
) -> list[Block]:
    """Return the blocks that a file's index lists, all or those with these numbers, or raise BlockLost."""
    try:
        with opener(path, "rb") as file:
            index_end = file.seek(-_FOOTER_BYTES, os.SEEK_END)
            (entries,) = _FOOTER.unpack(unframed(file.read()))
            first, stop = 0, entries
            if numbers is not None:
                first, stop = min(numbers.start - ASIDE, entries), min(numbers.stop - ASIDE, entries)
            start, end = first * _ENTRY_BYTES, stop * _ENTRY_BYTES
            file.seek(index_end - entries * _ENTRY_BYTES + start)
            # The entries come in one read, since each read of a remote file is a request.
            index = read_frames(io.BytesIO(file.read(end - start)), FIXED_SALT, end, start)
            blocks, name = [], str(path)
            for number, entry in enumerate(index, first + ASIDE):
                offset, size_bytes, salt = _ENTRY.unpack(entry)
                blocks.append(Block(attempt, number, name, offset, size_bytes, salt))
            return blocks
    except BadFrame:
        raise _lost(attempt, "damaged") from None
    except OSError as error:
        raise _lost(attempt, f"unreadable ({error.strerror})") from None


class BlockWriter:
    """Writes one attempt's file of blocks. It takes frames for any block in any order."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "blocks"
        self._file = self._path.open("w+b")
        # For each block, these are the start and end of each piece of it in the file.
        self._extents: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._writers: dict[int, FrameWriter] = {}
        self._digests: defaultdict[int, list[int]] = defaultdict(list)  # of each block's frames
        self._fault: OSError | None = None
        self.size_bytes = 0

    def append(self, number: int, frame: bytes, *, salt: int | None = None) -> None:
        """Add a frame to the end of the block with this number. A new block gets `salt`, or a random one."""
        if number not in self._writers:
            self._writers[number] = FrameWriter(self._file, salt)
        try:
            self._digests[number].append(self._writers[number].write(frame))
        except OSError as fault:
            self._fault = fault
            with reporting_full_scratch():
                raise
        start, extents = self.size_bytes, self._extents[number]
        self.size_bytes += HEADER_BYTES + len(frame)
        # A frame that directly follows the block's last piece only lengthens that piece.
        if extents and extents[-1][1] == start:
            start = extents.pop()[0]
        extents.append((start, self.size_bytes))

    def publish(self, path: Path) -> int:
        """Finish the file and move it to `path`. Returns a digest of all the blocks."""
        if self._fault:  # The user's code has swallowed an error of `append`, so a frame is missing.
            raise self._fault
        if any(len(extents) > 1 for extents in self._extents.values()):
            self._gather()
        index = FrameWriter(self._file, FIXED_SALT)
        numbers = range(ASIDE, max(self._writers, default=ASIDE) + 1)
        for number in numbers:
            if block := self._writers.get(number):
                offset, _ = self._extents[number][0]
                index.write(_ENTRY.pack(offset, block.size_bytes, block.salt))
            else:
                index.write(_ENTRY.pack(0, 0, FIXED_SALT))
        self._file.write(framed(_FOOTER.pack(len(numbers))))
        self._file.close()
        self._path.rename(path)
        return xxh3_64_intdigest(msgpack.encode(sorted(self._digests.items())))

    def close(self) -> None:
        """Close the file, whether or not it was published."""
        self._file.raw.close()  # A flush is left out, since it may be what failed.

    def _gather(self) -> None:
        """Make each block one stretch of the file, in order, so that a run of them is served with one read.

        The frames keep their headers, so whoever reads the block notices any damage that is copied here.
        """
        self._path.unlink()
        with self._file as scattered:
            self._file = self._path.open("w+b")
            for _, extents in sorted(self._extents.items()):
                offset = self._file.tell()
                for start, end in extents:
                    self._file.writelines(read_chunks(scattered, start, end - start))
                extents[:] = [(offset, self._file.tell())]


def read_chunks(file: BinaryIO, offset: int, size_bytes: int) -> Iterator[bytes]:
    """Yield a stretch of a file, a chunk at a time."""
    file.seek(offset)
    while size_bytes and (chunk := file.read(min(size_bytes, CHUNK_BYTES))):
        size_bytes -= len(chunk)
        yield chunk


def _lost(attempt: str, what: str) -> BlockLost:
    return BlockLost(f"the blocks of attempt {attempt} are {what}", (attempt,))
