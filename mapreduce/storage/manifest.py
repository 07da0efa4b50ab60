"""The manifest, which says that an output folder is complete and what it holds.

It is the content of `_SUCCESS`, except among Parquet files: Polars refuses a folder in which any other kind
of file has content. There `_SUCCESS` is empty, and the manifest lies inside `_SUCCESS.parquet`, a table with
the parts' columns and no rows. That is in the first partition folder, if there are any, since Polars and
DuckDB expect every file to be in one.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from itertools import takewhile
from typing import BinaryIO

import msgspec
from msgspec import Struct
from xxhash import xxh3_64

from mapreduce.storage.inputs import is_skipped
from mapreduce.storage.layout import is_safe

MANIFEST = "_SUCCESS"
CARRIER = "_SUCCESS.parquet"
STAGING = "_temporary"
OUTPUT_MARKERS = frozenset({MANIFEST, STAGING})  # A folder with either is, or is becoming, a job's output.
PART = "part-"
FORMAT_VERSION = 2  # In version 1, every part was a `part-*` in the folder itself.
_MAGIC = b"PAR1"


class Part(Struct, frozen=True):
    name: str  # its path within the folder
    size_bytes: int
    records: int
    xxh3: str


class Origin(Struct, frozen=True):
    """What makes two runs the same job."""

    input: str
    code: str


class Manifest(Struct, frozen=True):
    format: int
    job: str
    origin: Origin
    parts: tuple[Part, ...]
    counters: dict[str, int | float] = {}
    stats: dict[str, int | float] = {}
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = {}  # of parts behind a URL, by their whole path, since a copy has others
    partition_by: dict[str, str] = {}  # the name of each column's type
    long_values: dict[str, str] = {}  # by the name of the partition folder that could not hold them

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    def files(self, empty_table: bytes) -> dict[str, bytes]:
        """What holds it, in the order of writing. `empty_table` is given if the parts are Parquet."""
        if not empty_table:
            return {MANIFEST: self.encode()}
        # Parquet is read from its end, so any bytes may follow its first four.
        return {self.carrier(): _MAGIC + self.encode() + empty_table.removeprefix(_MAGIC), MANIFEST: b""}

    def carrier(self) -> str:
        def partition_folders(part: Part) -> list[str]:
            return list(takewhile(is_partition_folder, part.name.split("/")[:-1]))

        return "/".join([*min(filter(None, map(partition_folders, self.parts)), default=[]), CARRIER])

    @staticmethod
    def decode(content: bytes) -> "Manifest | None":
        """None if it is another program's."""
        try:
            manifest = msgspec.json.decode(content, type=Manifest)
        except ValueError:
            return None
        safe = all(is_safe(part.name) for part in manifest.parts)
        return manifest if safe and manifest.format <= FORMAT_VERSION else None

    @staticmethod
    def resembles(content: bytes) -> bool:
        """Whether it begins as ours do."""
        return bool(re.match(rb'\{\s*"format": ?\d+,\s*"job"', content))


def is_partition_folder(name: str) -> bool:
    return "=" in name and not is_skipped(name)


def find_manifest(
    folder: str, read: Callable[[str], bytes | None], names: Callable[[str], Collection[str]]
) -> bytes | None:
    """None if the folder has no `_SUCCESS`. For what is not there, `read` gives None and `names` nothing."""
    marker = posixpath.join(folder, MANIFEST)
    if (content := read(marker)) != b"":
        return content
    first = next(_filled_folders(folder, names), None)
    if first is None or CARRIER not in names(first):
        return b""
    table = read(posixpath.join(first, CARRIER)) or b""
    if (content := read(marker)) != b"":  # A commit has begun meanwhile, and has not ended.
        return content
    return carried_by(table)


def carried_by(table: bytes) -> bytes:
    return table[len(_MAGIC) : -8 - int.from_bytes(table[-8:-4], "little")]


def _filled_folders(folder: str, names: Callable[[str], Collection[str]]) -> Iterator[str]:
    """This folder and its partition folders, in order.

    Those are left out that hold only other partition folders or dotfiles, or are outputs by themselves.
    """
    entries = names(folder)
    if CARRIER not in entries:
        for name in sorted(filter(is_partition_folder, entries)):
            if OUTPUT_MARKERS.isdisjoint(names(inner := posixpath.join(folder, name))):
                yield from _filled_folders(inner, names)
    if CARRIER in entries or any(not name.startswith(".") and "=" not in name for name in entries):
        yield folder


def digest_of(file: BinaryIO) -> str:
    """As a Part has it."""
    digest = xxh3_64()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()
