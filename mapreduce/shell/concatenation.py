"""Joins files into one stream, with the line ends that they lack between them."""

import io
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from framework.home.scratch import explain_damage
from mapreduce.commands.lines import Chunks
from mapreduce.errors import JobFailed
from mapreduce.formats.streams.compression import compression_in
from mapreduce.storage.manifest import MANIFEST, Manifest, Part, digest_of

CHUNK_BYTES = 1 << 18
_SENT_BYTES = 1 << 26  # the most that one call of `sendfile` copies
_SNIFFED_BYTES = 8000  # how much of a file is read to tell text from binary data


def move_parts(parts: Sequence[str], stream: BinaryIO, *, end_line: bool) -> None:
    """Write a job's parts to a stream, and delete them. With `end_line`, a text's last line gets its end."""
    for piece in _pieces(_checked(parts), end_line=end_line):
        _copy(piece, stream)
    stream.flush()


def joined(files: Iterable[BinaryIO]) -> Chunks:
    """Yield the content of the files, with the line ends that they lack between them, and close them."""
    for piece in _pieces(files):
        while chunk := piece.read(CHUNK_BYTES):
            yield chunk


def _checked(parts: Sequence[str]) -> Iterator[BinaryIO]:
    """Open each part, once it is known to be what its task wrote. The parts are deleted on the way."""
    if not parts:
        return
    path = Path(parts[0]).with_name(MANIFEST)
    try:
        manifest = Manifest.decode(path.read_bytes())
        if not manifest:
            raise ValueError("damaged")
        written = list(zip(map(Path, parts), manifest.parts, strict=True))
        with ThreadPoolExecutor(1) as checker:
            check = checker.submit(_check, *written[0])
            for number, (path, _) in enumerate(written, 1):
                check.result()
                # The next part is checked while this one is copied. No more are, so that it stays in memory.
                if number < len(written):
                    check = checker.submit(_check, *written[number])
                with path.open("rb", buffering=0) as file:
                    yield file
                checker.submit(path.unlink)  # Freeing a file's pages takes a fifth as long as copying them.
    except (OSError, ValueError) as error:
        raise JobFailed(f"The job must be run again for its output: {explain_damage(path, error)}.") from None


def _check(path: Path, part: Part) -> None:
    """Raise ValueError unless the file is what its task wrote."""
    with path.open("rb", buffering=0) as file:
        if digest_of(file) != part.xxh3 or file.tell() != part.size_bytes:
            raise ValueError("damaged")


def _pieces(files: Iterable[BinaryIO], *, end_line: bool = False) -> Iterator[BinaryIO]:
    """Yield these files, which are closed on the way, and the line ends that they lack.

    A text whose last line has no end gets one if more follows. Binary data is left as it is.
    """
    owes_end = False
    for file in files:
        with file:
            head = file.read(_SNIFFED_BYTES)
            if not head:
                continue
            if owes_end:
                yield io.BytesIO(b"\n")
            file.seek(-1, os.SEEK_END)
            is_binary = b"\0" in head or compression_in(head)
            owes_end = file.read(1) != b"\n" and not is_binary
            file.seek(0)
            yield file
    if end_line and owes_end:
        yield io.BytesIO(b"\n")


def _copy(source: BinaryIO, stream: BinaryIO) -> None:
    """Copy a file to a stream, inside the kernel where that can be done.

    If `sendfile` fails, a plain copy takes over from there, and raises the error if it was a real one.
    """
    stream.flush()
    if sys.platform == "linux":
        with suppress(OSError):
            while os.sendfile(stream.fileno(), source.fileno(), None, _SENT_BYTES):
                pass
    shutil.copyfileobj(source, stream, CHUNK_BYTES)
