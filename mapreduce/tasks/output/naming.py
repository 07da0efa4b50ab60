"""The paths of an output's parts. They are chosen at the commit, since each must differ from the others.

A part's **label** is its number, or the name that the user's partitioner gave it. A **cell** stands for one
Hive folder: a column's name, the name of its value's type, and that value as text. A **folded** name has no
differences of case or of accents' encoding.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from framework.errors import TaskError
from mapreduce.formats.columns.hive import Cell, folder_name, percent_encoded
from mapreduce.storage.layout import folded, folders_of
from mapreduce.storage.manifest import PART
from mapreduce.tasks.output.parts import Staged

MAX_LABEL_BYTES = 180
MAX_NAME_BYTES = 255


class Names(NamedTuple):
    """The paths of the parts, and what the manifest must say of their folders."""

    paths: list[str]
    partition_by: dict[str, str]  # the name of each partition column's type
    long_values: dict[str, str]  # the whole value of each folder whose name was cut short, by that name


def in_order(staged: Sequence[Staged]) -> list[Staged]:
    """Sort parts by folder, and then by number or name."""

    def rank(part: Staged) -> tuple[object, ...]:
        folder = [(text is None, text) for _, _, text in part.folder]
        return part.path, folder, isinstance(part.label, bytes), part.label

    return sorted(staged, key=rank)


def without_gaps(staged: Sequence[Staged]) -> list[Staged]:
    """Number the parts of each folder from 0, in their order."""
    folders = groupby(in_order(staged), attrgetter("folder"))
    return [replace(part, label=number) for _, parts in folders for number, part in enumerate(parts)]


def names_of(staged: Sequence[Staged], *, ignores_case: bool) -> Names:
    """Choose a path for each part."""
    labels = list(dict.fromkeys(part.label for part in staged))
    files = dict(zip(labels, part_names(labels), strict=True))
    cells = list(dict.fromkeys(cell for part in staged for cell in part.folder))
    whole = dict(zip(cells, _folder_names(cells, ignores_case), strict=True))
    folders = {cell: _shortened(name) for cell, name in whole.items()}
    paths = [
        part.path or "/".join([*(folders[cell] for cell in part.folder), files[part.label] + part.extension])
        for part in staged
    ]
    _check_apart([part.path for part in staged if part.path])
    long_values = {folders[cell]: cell[2] or "" for cell in cells if folders[cell] != whole[cell]}
    return Names(paths, kinds_of(cells), long_values)


def _check_apart(paths: list[str]) -> None:
    """Fail the job if two of the paths that were given to parts cannot both be files."""
    for path, uses in Counter([*paths, *folders_of(paths)]).items():
        if uses > 1:
            raise TaskError(f"Job failed: two files, or a file and a folder, would have the path {path!r}.")


def part_names(labels: list[int | bytes]) -> list[str]:
    """Return names that stay inside the folder, and stay distinct on file systems that ignore case."""
    width = max([5, *(len(str(label)) for label in labels if isinstance(label, int))])  # so that they sort
    names = [f"{label:0{width}}" if isinstance(label, int) else _escaped(label) for label in labels]
    alike = Counter(map(folded, names))
    for index, (label, name) in enumerate(zip(labels, names, strict=True)):
        # A name that could be mistaken for another, or is too long, ends in a digest of its label.
        if isinstance(label, bytes) and (alike[folded(name)] > 1 or len(name.encode()) > MAX_LABEL_BYTES):
            names[index] = f"{_cut(name, MAX_LABEL_BYTES)}~{xxh3_64_hexdigest(label)}"
    return [PART + name for name in names]


def _escaped(label: bytes) -> str:
    # Dots are escaped too: a name that ended in .gz would be read back as gzip.
    text = label.decode(errors="surrogatepass")
    return "".join(char if char.isalnum() or char in " _-" else percent_encoded(char) for char in text)


def _folder_names(cells: list[Cell], ignores_case: bool) -> list[str]:
    """Name each value's folder. Escapes keep apart those that differ only in case or in accents' encoding."""
    alike = Counter((column, folded(text)) for column, _, text in cells if text)

    def is_unclear(char: str) -> bool:
        # Spark misreads an escape of any other character than ASCII, so only a disk that needs it gets one.
        return char.isupper() if char.isascii() else ignores_case

    def name(column: str, text: str | None) -> str:
        # Of the values that fold alike, the one that is already folded keeps its plain name.
        is_mistakable = text and alike[column, folded(text)] > 1 and folded(text) != text
        return folder_name(column, text, is_unclear if is_mistakable else lambda _: False)

    return [name(column, text) for column, _, text in cells]


def _shortened(name: str) -> str:
    """Cut a folder's name that is too long for a disk, and end it with a digest of the whole name."""
    if len(name.encode()) <= MAX_NAME_BYTES:
        return name
    # The cut must not fall within a character's escapes, which other programs could then not decode.
    start = re.sub(r"(?:%[89A-F].)*(?:%.?)?\Z", "", _cut(name, MAX_NAME_BYTES - 17))
    return f"{start}~{xxh3_64_hexdigest(name.encode())}"


def _cut(name: str, size_bytes: int) -> str:
    return name.encode()[:size_bytes].decode(errors="ignore")


def kinds_of(cells: list[Cell]) -> dict[str, str]:
    """Return the name of each partition column's type, or fail the job if one has two."""
    examples: dict[str, dict[str, str | None]] = {column: {} for column, _, _ in cells}
    for column, kind, text in cells:
        if kind:
            examples[column].setdefault(kind, text)
    for column, kinds in examples.items():
        if len(kinds) > 1:
            both = " and ".join(f"the {kind} {text!r:.50}" for kind, text in sorted(kinds.items())[:2])
            raise TaskError(
                f"Job failed: the column {column!r} of partition_by holds both {both}. "
                "Convert its values to one type."
            )
    return {column: next(iter(kinds), "") for column, kinds in examples.items()}
