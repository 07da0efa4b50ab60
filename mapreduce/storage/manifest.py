"""The manifest, which says that an output folder is complete and what it holds.

It is the content of `_SUCCESS`, except among Parquet files: Polars refuses a folder in which any other kind
of file has content. There `_SUCCESS` is empty, and the manifest lies inside `_SUCCESS.parquet`, a table with
the parts' columns and no rows. It is also empty after mrjob and Hadoop Streaming jobs, whose users run
`cat out/*`. Their manifest is a dotfile.

An output may be divided into partition folders, such as `day=2026-03-01/`, and is then called a table.
Each partition folder has a manifest of its own, so that it can be replaced or deleted alone. The table's
`_SUCCESS` then only records the last run, and nothing is checked against it.

| format | release | what differs |
|---|---|---|
| 1 | 0.1.0 | Every part is a `part-*` in the folder itself. |
| 2 | 0.2.0 | One manifest lists all partitions. Among Parquet files it lies in the first of them. |
| 3 | 0.3.0 | It is as described above. |
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64, xxh3_64_hexdigest

from mapreduce.storage.layout import is_safe
from mapreduce.storage.partitions import is_partition_folder, marked_types, partition_holding, type_markers

MANIFEST = "_SUCCESS"
CARRIER = "_SUCCESS.parquet"  # It carries the manifest among Parquet files.
HIDDEN_MANIFEST = ".mapreduce-manifest"
STAGING = "_temporary"
OUTPUT_MARKERS = frozenset({MANIFEST, STAGING})  # A folder with either is, or is becoming, a job's output.
PART = "part-"
FORMAT_VERSION = 3
MAX_ORIGIN_CHARS = 1000
_MAGIC = b"PAR1"  # A Parquet file begins and ends with these bytes.


class Part(Struct, frozen=True):
    """One data file of an output, as it was written."""

    name: str  # its path within the folder
    size_bytes: int
    records: int
    xxh3: str  # its checksum, as `digest_of` gives it


class Origin(Struct, frozen=True):
    """Names a job's input, code and program. Two runs that agree in these count as the same job."""

    input: str
    code: str
    program: str | None = None  # Formats 1 and 2 did not record it.

    def abridged(self) -> "Origin":
        """Cut long texts short, since each partition repeats them. Different texts stay different."""
        return replace(self, input=_abridged(self.input), code=_abridged(self.code))

    def matches(self, earlier: "Origin") -> bool:
        """Return whether an earlier run was of the same job as this one."""
        # A run in format 1 or 2 did not record its program, so any program matches.
        if earlier.program is None:
            earlier = replace(earlier, program=self.program)
        return self.abridged() == earlier.abridged()

    def __str__(self) -> str:
        program = f", in {self.program}" if self.program else ""
        return f"{self.code} on {self.input}{program}"


class Manifest(Struct, frozen=True):
    """Lists the parts of one job's output, with the job's counters and notes."""

    format: int
    job: str
    origin: Origin
    parts: tuple[Part, ...]
    counters: dict[str, int | float] = {}
    stats: dict[str, int | float] = {}
    notes: tuple[str, ...] = ()
    # Behind a URL, each part's version is recorded under its whole path, since a copy of it has another.
    versions: dict[str, str] = {}
    partition_by: dict[str, str] = {}  # the name of each column's type, or "" if it had only None
    long_values: dict[str, str] = {}  # values too long for a partition folder's name, by that folder's name
    partition: str = ""  # In a partition's manifest, the path that it was given in its table.
    folder_types: dict[str, str] = {}  # with `like_input`: the types of the columns that its folders hold

    @property
    def spans_partitions(self) -> bool:
        """Whether it lists parts in partition folders, as the manifest of a run that wrote a table does."""
        return any(partition_holding(part.name) for part in self.parts)

    @property
    def is_old_table(self) -> bool:
        """Whether it is the only manifest that a table's partitions have."""
        return self.format < 3 and self.spans_partitions

    def by_partition(self) -> dict[str, "Manifest"]:
        """Divide it into a manifest for each partition folder. Parts that are in none are under ""."""
        if not self.spans_partitions:
            return {"": self}
        numbers = defaultdict[str, list[int]](list)
        for number, part in enumerate(self.parts):
            numbers[partition_holding(part.name)].append(number)
        versions = list(self.versions.items())  # They are in the order of the parts.
        whole, manifests = self, {}
        for folder, own in numbers.items():
            parts = (self.parts[number] for number in own)
            manifests[folder] = replace(
                whole,
                parts=tuple(replace(part, name=part.name.removeprefix(f"{folder}/")) for part in parts),
                versions=dict(versions[number] for number in own) if versions else {},
                long_values={
                    name: self.long_values[name] for name in folder.split("/") if name in self.long_values
                },
                partition=folder,
            )
            # Only the first partition has these, since there may be as many counters as there are partitions.
            whole = replace(self, counters={}, stats={}, notes=())
        return manifests

    @staticmethod
    def joined(manifests: Mapping[str, "Manifest"]) -> "Manifest":
        """Undo `by_partition`, as far as a job's result needs it."""
        first = max(manifests.values(), key=lambda manifest: bool(manifest.stats))
        parts = tuple(
            replace(part, name=posixpath.join(folder, part.name))
            for folder, manifest in manifests.items()
            for part in manifest.parts
        )
        return replace(first, parts=parts, partition="")

    def markers(self, empty_table: bytes) -> dict[str, bytes]:
        """Return the files that hold it, by path. `empty_table` is given if the parts are Parquet."""
        files = {MANIFEST: b"" if empty_table else self.encode()}
        if not self.parts:
            return files
        partitions = self.by_partition()
        for folder, manifest in partitions.items():
            if empty_table:
                # Parquet is read from its end, so any bytes may follow its first four.
                carrier = _MAGIC + manifest.encode() + empty_table.removeprefix(_MAGIC)
                files[posixpath.join(folder, CARRIER)] = carrier
            files[posixpath.join(folder, MANIFEST)] = b"" if empty_table else manifest.encode()
        # The types of a table's partition columns are recorded in the names of empty files.
        return files | dict.fromkeys(type_markers(max(partitions), self.partition_by), b"")

    def old_carrier(self) -> str:
        """Return the path at which format 2 has its `_SUCCESS.parquet`."""
        partitions = (folder.split("/") for folder in self.by_partition() if folder)
        return "/".join([*min(partitions, default=[]), CARRIER])

    def encode(self) -> bytes:
        """Return it as indented JSON, since people read it too."""
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    @staticmethod
    def decode(content: bytes) -> "Manifest | None":
        """Return the manifest that a file holds, or None if it is damaged or is another program's."""
        try:
            manifest = msgspec.json.decode(content, type=Manifest)
        except ValueError:
            return None
        safe = all(is_safe(part.name) for part in manifest.parts)
        return manifest if safe and manifest.format <= FORMAT_VERSION else None

    @staticmethod
    def resembles(content: bytes) -> bool:
        """Return whether a file begins as our manifests do."""
        return bool(re.match(rb'\{\s*"format": ?\d+,\s*"job"', content))


def _abridged(text: str) -> str:
    if len(text) <= MAX_ORIGIN_CHARS:
        return text
    return f"{text[: MAX_ORIGIN_CHARS // 2]}... ({xxh3_64_hexdigest(text.encode())})"


def find_manifest(
    folder: str, read: Callable[[str], bytes | None], names: Callable[[str], Collection[str]]
) -> bytes | None:
    """Return the text of a folder's manifest: empty if it has none, and None if it has no `_SUCCESS`.

    For what is not there, `read` gives None and `names` nothing.
    """
    marker = posixpath.join(folder, MANIFEST)
    # Only an empty `_SUCCESS` means that the manifest may lie elsewhere.
    if (content := read(marker)) != b"":
        return content
    if marked_types(names(folder)):  # Only a table of format 3 has files that name its columns' types.
        return b""
    # `rm out/*` leaves a hidden manifest behind, which must then be ignored.
    if HIDDEN_MANIFEST in names(folder) and any(name.startswith((MANIFEST, PART)) for name in names(folder)):
        hidden = read(posixpath.join(folder, HIDDEN_MANIFEST))
        content = read(marker)  # It is read again, since a commit may have begun meanwhile.
        return hidden if content == b"" else content
    # What is left is Parquet, whose carrier lies here or in the first partition of a table of format 2.
    first = next(_filled_folders(folder, names), None)
    if first is None or CARRIER not in names(first):
        return b""
    carried = carried_by(read(posixpath.join(first, CARRIER)) or b"")
    if (content := read(marker)) != b"":  # A commit has begun meanwhile, and has not ended.
        return content
    if first != folder and (manifest := Manifest.decode(carried)) and not manifest.is_old_table:
        return b""  # It is that partition's own.
    return carried


def carried_by(carrier: bytes) -> bytes:
    """Return the manifest that lies in a `_SUCCESS.parquet`."""
    return carrier[len(_MAGIC) : _footer_at(carrier)]


def empty_table_of(carrier: bytes) -> bytes:
    """Return a `_SUCCESS.parquet` without its manifest."""
    return _MAGIC + carrier[_footer_at(carrier) :]


def _footer_at(table: bytes) -> int:
    """Return where a Parquet file's footer begins, as a negative index.

    The footer's length and four magic bytes follow it.
    """
    return -8 - int.from_bytes(table[-8:-4], "little")


def _filled_folders(folder: str, names: Callable[[str], Collection[str]]) -> Iterator[str]:
    """Yield those of this folder and its partition folders that hold data, in order and the deepest first.

    A partition folder that is an output by itself is left out.
    """
    entries = names(folder)
    if CARRIER not in entries:
        for name in sorted(filter(is_partition_folder, entries)):
            if OUTPUT_MARKERS.isdisjoint(names(inner := posixpath.join(folder, name))):
                yield from _filled_folders(inner, names)
    if CARRIER in entries or any(not name.startswith(".") and "=" not in name for name in entries):
        yield folder


def digest_of(file: BinaryIO) -> str:
    """Return the checksum of the rest of a file, in the form that a Part has."""
    digest = xxh3_64()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()
