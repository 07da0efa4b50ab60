"""`fm partition`: divide lines among files in the working folder.

Tasks run it once for each input, so it imports only the core and what is quick to load.
"""

import argparse
import fcntl
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from io import BufferedIOBase
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO

from mapreduce.core.leaves.dealing import Dealer, Fields, LineStream, dealt_lines
from mapreduce.core.native import FrameStream, Stream, Table, Writer

BATCH_BYTES = 1 << 16
PIPE_BYTES = 1 << 18  # A larger pipe lets this command and the one before it take turns less often.
CHUNK_BYTES = 1 << 20
COUNTER_BYTES = 1 << 20
HELD_BYTES = 16 << 20
MAX_WAYS = 10_000
MAX_NAME_BYTES = 200
BEFORE_REDUCE = "FM_BEFORE_REDUCE"  # `fm map` sets this variable if a later stage reduces the files.
SEPARATOR_ESCAPES = {rb"\t": b"\t", rb"\0": b"\0"}
# This begins the gzip files of `fm partition`, so that the next stage can tell them from a command's own.
GZIP_HEADER = b"\x1f\x8b\x08\x10\0\0\0\0\0\xfffm partition\0"

Key = Fields | Callable[[bytes], bytes]


def by_pattern(pattern: re.Pattern[bytes]) -> Key:
    """Return a function that gives a line's key: the pattern's first group, or else all of its match."""
    group, search = min(1, pattern.groups), pattern.search

    def key_of(line: bytes) -> bytes:
        match = search(line)
        if match is None:
            return b""
        return match[group] or b""

    return key_of


def file_name(key: bytes) -> bytes:
    """Return a name that no other key has, and that is a plain, visible file of this folder."""
    name = re.sub(rb"^[.-]|[\0-\x1f\x7f/%]", lambda match: b"%%%02X" % match[0][0], key) or b"%"
    if len(name) > MAX_NAME_BYTES:
        from hashlib import sha256

        name = name[: MAX_NAME_BYTES - 40] + b"%~" + sha256(key).hexdigest()[:32].encode()
    return name


class Files:
    """Writes the output files. It opens one at a time, so that there may be any number of them."""

    def __init__(self, compress: bool, inputs: set[tuple[int, int]]) -> None:
        """`inputs` has the device and inode of each input, so that none of them is overwritten."""
        self._compress, self._inputs = compress, inputs
        self._extension = b".gz" if compress else b""
        self._begun: set[bytes] = set()
        self._identities: set[tuple[int, int]] = set()

    def append(self, key: bytes, texts: Iterable[bytes]) -> None:
        """Add the texts to a key's file, which is emptied the first time."""
        name = file_name(key) + self._extension
        with open(name, "ab") as file:
            if name not in self._begun:
                self._begin(name, file.fileno())
            for text in texts:
                file.writelines(_gzip(text) if self._compress else [text])

    def ensure(self, key: bytes) -> None:
        """Make a key's file, empty, unless it has been written to."""
        if file_name(key) + self._extension not in self._begun:
            self.append(key, [b""])

    def _begin(self, name: bytes, descriptor: int) -> None:
        """Empty an open file, unless it is an input or another key's file."""
        identity = _identity(os.fstat(descriptor))
        if identity in self._inputs:
            sys.exit(f"fm partition: {os.fsdecode(name)} is both an input and an output. Run it elsewhere.")
        if identity in self._identities:
            sys.exit(f"fm partition: this file system cannot tell {os.fsdecode(name)} from another key.")
        self._identities.add(identity)
        self._begun.add(name)
        os.ftruncate(descriptor, 0)


def _gzip(data: bytes) -> list[bytes]:
    """Return the pieces of a gzip member that holds the data. A file may have many members."""
    trailer = zlib.crc32(data).to_bytes(4, "little") + (len(data) % 2**32).to_bytes(4, "little")
    return [GZIP_HEADER, zlib.compress(data, 1, -zlib.MAX_WBITS), trailer]


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def partition(batches: Iterator[bytes], ways: int, key: Key | None, files: Files, any_order: bool) -> None:
    """Deal lines among `ways` files by key, or in turn if there is no key.

    If `ways` is 0, each key has a file of its own. With `any_order` and a key, lines may be sorted for speed.
    """
    writer = Writer(ways or 1, 0)
    dealer = Dealer(writer, key, keeps_keys=not ways)
    write = _write_by_number if ways else _write_by_key
    streams = _counted(batches) if any_order and key else map(LineStream, batches)
    for lines in streams:
        dealer.deal(lines)
        if writer.size_bytes > HELD_BYTES:
            write(writer, files)
    write(writer, files)
    for number in range(1, ways + 1):  # Every numbered file must exist, even if it got no line.
        files.ensure(b"%d" % number)


def _write_by_number(writer: Writer, files: Files) -> None:
    """Move the lines of each of the writer's partitions to the file with its number, from 1."""
    for index, frame in writer.take():
        chunks = dealt_lines(FrameStream([frame]), CHUNK_BYTES)
        files.append(b"%d" % (index + 1), (text for _, text in chunks))


def _write_by_key(writer: Writer, files: Files) -> None:
    """Move the writer's lines to the files of their keys, opening each file once for many lines."""
    for _, frame in writer.take():
        start = 0
        while start < len(frame):
            table = Table()
            start = table.add(frame, start, 2 * HELD_BYTES)
            for key, chunks in groupby(dealt_lines(table.as_added(), CHUNK_BYTES), itemgetter(0)):
                files.append(key, (text for _, text in chunks))


def _counted(batches: Iterator[bytes]) -> Iterator[Stream]:
    """Yield streams of the lines in order, with equal lines counted.

    A key is then found once for each distinct line, and `sort` is much faster on ordered lines.
    """
    counter, table = Writer(1, COUNTER_BYTES), Table()
    for text in batches:
        LineStream(text).count_into(counter)
        for _, frame in counter.take():
            table.add(frame)
        if table.size_bytes > HELD_BYTES:
            yield table.in_order()
            table = Table()
    for _, frame in counter.take(everything=True):
        table.add(frame)
    yield table.in_order()


def _batches(inputs: Sequence[str]) -> Iterator[bytes]:
    """Yield the lines of these files, many at a time. `-` is stdin."""
    for name in inputs:
        if name.endswith(".gz"):
            yield from _decompressed(name)
            continue
        with open(0 if name == "-" else name, "rb", PIPE_BYTES, closefd=name != "-") as file:
            with suppress(AttributeError, OSError):  # Only Linux can do this, and only for a pipe.
                fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
            yield from _whole_lines(file)


def _decompressed(name: str) -> Iterator[bytes]:
    import gzip

    try:
        with gzip.open(name) as file:
            yield from _whole_lines(file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        sys.exit(f"fm partition: {name} is cut short, damaged or not gzip ({error}).")


def _whole_lines(file: BinaryIO | BufferedIOBase) -> Iterator[bytes]:
    while data := file.read(BATCH_BYTES):
        yield data if data.endswith(b"\n") else data + file.readline()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fm partition",
        description="Divide lines among files in the working folder. Lines with one key go to one file. "
        "With neither -f nor -r, they are dealt in turn, or by the whole line before a stage that reduces.",
    )
    parser.add_argument("inputs", nargs="*", default=["-"], metavar="FILE", help="default: stdin")
    parser.add_argument(
        "-n", type=int, default=8, help="files 1 to N, or 0 for one for each key (default: 8)"
    )
    key = parser.add_mutually_exclusive_group()
    key.add_argument("-f", metavar="FIELDS", help="the key: a field from 1, or a range such as 2-3 or 2-")
    key.add_argument("-r", metavar="REGEX", help="the key: its first group, or all of the match")
    parser.add_argument("--separator", type=os.fsencode, help="between fields (default: white space)")
    parser.add_argument("-Z", action="store_true", help="write plain text, not gzip")
    parser.add_argument("--any-order", action="store_true", help="lines need not keep their order")
    return parser


def _key(options: argparse.Namespace) -> Key | None:
    """Return the key that the options ask for, or None if lines are dealt in turn."""
    if options.r is not None:
        return by_pattern(re.compile(os.fsencode(options.r)))
    if options.f is None:
        if not options.n:
            raise ValueError("-n 0 needs a key: give -f or -r")
        # A stage that reduces may count equal lines, so they must meet.
        return Fields(1, None, None) if os.environ.get(BEFORE_REDUCE) else None
    match = re.fullmatch(r"(?P<first>[1-9]\d{0,8})(?:(?P<dash>-)(?P<last>[1-9]\d{0,8})?)?", options.f)
    if not match or (match["last"] and int(match["last"]) < int(match["first"])):
        raise ValueError(f"-f takes a field from 1, or a range such as 2-3, not {options.f!r}")
    last = match["last"] if match["dash"] else match["first"]
    separator = SEPARATOR_ESCAPES.get(options.separator, options.separator)
    return Fields(int(match["first"]), int(last) if last else None, separator)


def main(arguments: Sequence[str]) -> None:
    """Run `fm partition` with these arguments."""
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if not 0 <= options.n <= MAX_WAYS:
        parser.error(f"-n takes a number from 0 to {MAX_WAYS}")
    try:
        key = _key(options)
    except re.error as error:
        parser.error(f"-r is not a regular expression: {error}")
    except ValueError as error:
        parser.error(str(error))
    try:
        inputs = {_identity(os.stat(0 if name == "-" else name)) for name in options.inputs}
        files = Files(compress=not options.Z, inputs=inputs)
        partition(_batches(options.inputs), options.n, key, files, any_order=options.any_order)
    except OSError as error:
        sys.exit(f"fm partition: {os.fsdecode(error.filename or 'cannot write')}: {error.strerror}")
