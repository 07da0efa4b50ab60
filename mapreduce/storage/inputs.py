"""An input file, as it was when the job was submitted."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct

# Ours, and those that Hadoop, Spark, Dask, Databricks, Impala, EMR and the macOS Finder leave beside data.
_MARKER = re.compile(
    r"_SUCCESS(?:\.parquet)?|_temporary|_(?:common_)?metadata|_(?:started|committed)_(?:vacuum)?\d+"
    r"|_impala_insert_staging|.*_\$folder\$|__MACOSX"
)


class FolderColumn(NamedTuple):
    name: str
    kind: str  # the name of its type
    text: str | None = None  # of a value that was too long for its folder's name


class InputFile(Struct, frozen=True):
    name: str  # as the submitter would write it
    location: str  # an absolute path or a URL
    size_bytes: int
    stamp: Any  # whatever its place needs in order to know it again
    near: tuple[str, ...] = ()  # workers that hold it
    aliases: tuple[str, ...] = ()  # its other names in the same input, by way of links
    columns: tuple[FolderColumn, ...] = ()  # of its partition folders, if a manifest tells of them


@dataclass
class Listing:
    files: list[InputFile] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)  # what output must not overlap, with links resolved
    skipped: int = 0  # hidden files and job markers


def is_skipped(name: str) -> bool:
    return name.startswith(".") or bool(_MARKER.fullmatch(name))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
