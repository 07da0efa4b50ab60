"""`fm partition`: divide lines among files in the working folder.

Tasks run this file as a script, once for each input, so it imports nothing that is slow to load.
"""

import argparse
import fcntl
import os
import re
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

BATCH_BYTES = 1 << 13
PIPE_BYTES = 1 << 18  # so that it and the command before it take turns less often
HELD_BYTES = 32 << 20
COUNTED_LINES = 1 << 17
MAX_WAYS = 10_000
MAX_NAME_BYTES = 200
SEPARATOR_ESCAPES = {rb"\t": b"\t", rb"\0": b"\0"}
# Begins its gzip files, so that the next stage can tell them from a command's own.
GZIP_HEADER = b"\x1f\x8b\x08\x10\0\0\0\0\0\xfffm partition\0"

Keys = Callable[[list[bytes], bytes], list[bytes]]  # given the lines, and the data they were cut from


def by_fields(first: int, last: int | None, separator: bytes | None) -> Keys:
    blanks = [separator] if separator else [b" ", b"\t", b"\r", b"\v", b"\f"]
    span, join = slice(first - 1, last), (separator or b" ").join

    def keys(lines: list[bytes], data: bytes) -> list[bytes]:
        if b"\r" in data:
            lines = [line.removesuffix(b"\r") for line in lines]
        if first == 1 and not any(blank in data for blank in blanks):
            return lines
        return [join(line.split(separator, last or -1)[span]) for line in lines]

    return keys


def by_pattern(pattern: re.Pattern[bytes]) -> Keys:
    group = min(1, pattern.groups)
    return lambda lines, _: [(match and match[group]) or b"" for match in map(pattern.search, lines)]


def file_name(key: bytes) -> bytes:
    """One for each key, and always a plain, visible file of this folder."""
    name = re.sub(rb"^[.-]|[\0-\x1f\x7f/%]", lambda match: b"%%%02X" % match[0][0], key) or b"%"
    if len(name) > MAX_NAME_BYTES:
        from hashlib import sha256

        name = name[: MAX_NAME_BYTES - 40] + b"%~" + sha256(key).hexdigest()[:32].encode()
    return name


class Files:
    """Holds data back and opens one file at a time, so that there may be any number of them."""

    def __init__(self, compress: bool, inputs: set[tuple[int, int]]) -> None:
        self._compress, self._inputs = compress, inputs
        self._held: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self._held_bytes = 0
        self._begun: set[bytes] = set()
        self._identities: set[tuple[int, int]] = set()

    def add(self, key: bytes, lines: list[bytes]) -> None:
        data = b"\n".join([*lines, b""])
        self._held[key].append(data)
        self._held_bytes += len(data) + 200
        if self._held_bytes > HELD_BYTES:
            self.flush()

    def flush(self) -> None:
        for key, held in self._held.items():
            name = file_name(key) + (b".gz" if self._compress else b"")
            with open(name, "ab") as file:
                if name not in self._begun:
                    self._begin(name, file.fileno())
                file.writelines(_gzip(b"".join(held)) if self._compress else held)
        self._held.clear()
        self._held_bytes = 0

    def _begin(self, name: bytes, descriptor: int) -> None:
        identity = _identity(os.fstat(descriptor))
        if identity in self._inputs:
            sys.exit(f"fm partition: {os.fsdecode(name)} is both an input and an output. Run it elsewhere.")
        if identity in self._identities:
            sys.exit(f"fm partition: this file system cannot tell {os.fsdecode(name)} from another key.")
        self._identities.add(identity)
        self._begun.add(name)
        os.ftruncate(descriptor, 0)


def _gzip(data: bytes) -> list[bytes]:
    trailer = zlib.crc32(data).to_bytes(4, "little") + (len(data) % 2**32).to_bytes(4, "little")
    return [GZIP_HEADER, zlib.compress(data, 1, -zlib.MAX_WBITS), trailer]


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def partition(batches: Iterator[bytes], ways: int, keys: Keys | None, files: Files, any_order: bool) -> None:
    names = [b"%d" % number for number in range(1, ways + 1)]
    for name in names:
        files.add(name, [])
    if keys is None:
        _deal(batches, names, files)
    else:
        if any_order:
            for counts in _counted(batches):
                for name, lines in _divide(sorted(counts), b"\n".join(counts), keys, names):
                    files.add(name, [(line + b"\n") * (counts[line] - 1) + line for line in lines])
        for data in batches:
            for name, lines in _divide(_lines(data), data, keys, names):
                files.add(name, lines)
    files.flush()


def _deal(batches: Iterator[bytes], names: list[bytes], files: Files) -> None:
    dealt, ways = 0, len(names)
    for lines in map(_lines, batches):
        for offset in range(min(ways, len(lines))):
            files.add(names[(dealt + offset) % ways], lines[offset::ways])
        dealt += len(lines)


def _divide(
    lines: list[bytes], data: bytes, keys: Keys, names: list[bytes]
) -> list[tuple[bytes, list[bytes]]]:
    """The lines of each file. With no names to choose among, the keys are the names."""
    keyed = zip(keys(lines, data), lines, strict=True)
    if not names:
        by_key = defaultdict(list)
        for key, line in keyed:
            by_key[key].append(line)
        return list(by_key.items())
    groups: list[list[bytes]] = [[] for _ in names]
    crc32, ways = zlib.crc32, len(names)
    for key, line in keyed:
        groups[crc32(key) % ways].append(line)
    return [(name, group) for name, group in zip(names, groups, strict=True) if group]


def _counted(batches: Iterator[bytes]) -> Iterator[Counter[bytes]]:
    """Takes batches for as long as their lines repeat.

    A key is then found once for each distinct line, and `sort` is much faster on runs of equal lines.
    """
    counts, size_bytes = Counter[bytes](), 0
    for data in batches:
        counts.update(_lines(data))
        size_bytes += len(data)
        if size_bytes > HELD_BYTES or len(counts) > COUNTED_LINES:
            yield counts
            if counts.total() < 4 * len(counts):
                return
            counts, size_bytes = Counter(), 0
    yield counts


def _lines(data: bytes) -> list[bytes]:
    lines = data.split(b"\n")
    if not lines[-1]:
        lines.pop()
    return lines


def _batches(inputs: Sequence[str]) -> Iterator[bytes]:
    for name in inputs:
        with open(0 if name == "-" else name, "rb", PIPE_BYTES, closefd=name != "-") as file:
            with suppress(AttributeError, OSError):  # only Linux can, and only for a pipe
                fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
            while data := file.read(BATCH_BYTES):
                yield data if data.endswith(b"\n") else data + file.readline()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fm partition",
        description="Divide lines among files in the working folder. Lines with one key go to one file. "
        "With neither -f nor -r, they are dealt in turn.",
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


def _keys(options: argparse.Namespace) -> Keys | None:
    if options.r is not None:
        return by_pattern(re.compile(os.fsencode(options.r)))
    if options.f is None:
        if not options.n:
            raise ValueError("-n 0 needs a key: give -f or -r")
        return None
    match = re.fullmatch(r"([1-9]\d{0,8})(?:(-)([1-9]\d{0,8})?)?", options.f)
    if not match or (match[3] and int(match[3]) < int(match[1])):
        raise ValueError(f"-f takes a field from 1, or a range such as 2-3, not {options.f!r}")
    last = match[3] if match[2] else match[1]
    separator = SEPARATOR_ESCAPES.get(options.separator, options.separator)
    return by_fields(int(match[1]), int(last) if last else None, separator or None)


def main(arguments: Sequence[str]) -> None:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if not 0 <= options.n <= MAX_WAYS:
        parser.error(f"-n takes a number from 0 to {MAX_WAYS}")
    try:
        keys = _keys(options)
    except re.error as error:
        parser.error(f"-r is not a regular expression: {error}")
    except ValueError as error:
        parser.error(str(error))
    try:
        inputs = {_identity(os.stat(0 if name == "-" else name)) for name in options.inputs}
        partition(_batches(options.inputs), options.n, keys, Files(not options.Z, inputs), options.any_order)
    except OSError as error:
        sys.exit(f"fm partition: {os.fsdecode(error.filename or 'cannot write')}: {error.strerror}")


if __name__ == "__main__":
    main(sys.argv[1:])
