"""A job's input files, and the names that readers pass over."""

import re
from typing import Any, NamedTuple

from msgspec import Struct, field

# We leave these beside data, as do Hadoop, Spark, Dask, Databricks, Impala, EMR and the macOS Finder.
_MARKER = re.compile(
    r"_SUCCESS(?:\.parquet)?|_temporary|_(?:common_)?metadata|_(?:started|committed)_(?:vacuum)?\d+"
    r"|_impala_insert_staging|.*_\$folder\$|__MACOSX"
)


class FolderColumn(NamedTuple):
    """What a manifest records of the column that one of a file's partition folders stands for."""

    name: str
    kind: str  # the name of its type
    text: str | None = None  # the value, if it was too long for its folder's name


class InputFile(Struct, frozen=True):
    """An input file, as it was when the job was submitted."""

    name: str  # as the submitter would write it
    location: str  # an absolute path or a URL
    size_bytes: int
    stamp: Any  # what the disk, the store or the URL's server gives to tell whether the file has changed
    near: tuple[str, ...] = ()  # workers that hold it
    aliases: tuple[str, ...] = ()  # its other names in the same input, by way of links
    columns: tuple[FolderColumn, ...] = ()  # the columns of its Hive folders, where their types are recorded
    left_out: tuple[str, ...] = ()  # those that the job which wrote it has taken out of its rows
    facts: bytes = b""  # what its reader has found out about it, such as from a table's log


class Listing(Struct):
    """Holds the files that some patterns stand for, and what else their walk has found."""

    files: list[InputFile] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)  # the real paths that an output must not overlap
    skipped: int = 0  # hidden files and job markers


def is_skipped(name: str) -> bool:
    """Return whether a name is hidden or is a job's marker, so that folders and wildcards pass over it."""
    return name.startswith(".") or bool(_MARKER.fullmatch(name))


def is_within(path: str, folder: str) -> bool:
    """Return whether a path is this folder or lies below it, judging by their text alone."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
