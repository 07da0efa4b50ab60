"""The interface through which the walker, and the checks of an input, see a disk, a URL or the store.

Each of those three is a **place**. The **walker** expands an input's folders and patterns into files. The
checks then compare any earlier job's output among them with its manifest.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Generic, Protocol, TypeVar

from mapreduce.storage.manifest import PART, Manifest, Part

_USUAL_PARTS = [
    f"{PART}00000{table}{compression}"
    for table in ("", ".csv", ".tsv", ".jsonl", ".parquet")
    for compression in ("", ".gz", ".bz2", ".xz", ".zst")
]


class TreeEntry(Protocol):
    """A file or a folder. Each place adds what it needs in order to describe a file."""

    @property
    def path(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def is_folder(self) -> bool: ...


E = TypeVar("E", bound=TreeEntry)


class Tree(ABC, Generic[E]):
    """Shows the folders of a disk, a URL or the store, for one listing of an input.

    It never takes a failure for an absence: a folder that cannot be listed raises an error.
    """

    # The walker asks these.

    @abstractmethod
    def find(self, path: str, *, only_folders: bool) -> Sequence[E]:
        """Return what has exactly this path. In some places that can be both a file and a folder."""

    @abstractmethod
    def is_folder(self, path: str) -> bool:
        """Return whether there is a folder at this path."""

    @abstractmethod
    def children(self, folder: str, pattern: str, *, only_folders: bool) -> Sequence[E]:
        """Return a folder's entries, hidden ones too, or none if there is no such folder.

        The walker does the matching. A place may leave out what cannot match, where that saves it work.
        """

    def prefetch(self, folder: str) -> None:
        """Get ready to list all the folders below this one, where they can be had in one request."""

    def identity(self, folder: str) -> Hashable:
        """Return a value that is the same for all the paths that lead to a folder."""
        return folder

    # The checks that an input is whole (`checking.py`) ask these. They do so once the walk is over, so that
    # they notice a commit which fell within it.

    @abstractmethod
    def names(self, folder: str) -> Collection[str]:
        """Return all the names in a folder, or none if there is no such folder.

        If the walk took parts from the folder, they are the names that it saw.
        """

    def has_marker(self, folder: str, name: str) -> bool:
        """Return whether a folder holds a job's marker, such as `_SUCCESS`."""
        return name in self.names(folder)

    @abstractmethod
    def has_subfolder(self, folder: str, name: str) -> bool:
        """Return whether a folder has this subfolder. It is not listed for that, as it may be vast."""

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """Return the content of a small file, or None if there is no such file."""

    @abstractmethod
    def is_intact(self, path: str, part: Part, manifest: Manifest) -> bool:
        """Return whether a file is still the part that the manifest lists."""

    @abstractmethod
    def afresh(self) -> "Tree[E] | None":
        """Return a tree for a second walk, or None if the first saw all its folders at one moment."""

    def real_paths(self, files: Iterable[str]) -> Iterable[str]:
        """Return the files' paths from the very top, through the folders that really hold them."""
        return files

    def each(self, check: Callable[[str], None], folders: Iterable[str]) -> None:
        """Check many folders, at once where that is quicker."""
        for folder in folders:
            check(folder)

    # Messages use these.

    @abstractmethod
    def shown(self, path: str) -> str:
        """Return a path as the user would write it."""

    def whereabouts(self) -> str:
        """Return the words that say where a pattern was looked for, to end a sentence with."""
        return ""


def literal_start(pattern: str) -> str:
    """Return a pattern as far as its first wildcard."""
    return re.split(r"[*?[]", pattern)[0]


def selects_parts(pattern: str, entries: Iterable[TreeEntry]) -> bool:
    """Return whether a pattern for a folder's entries asks for its parts, including any that are missing.

    Parts are the files of an earlier job's output, such as `part-00000`.
    """
    if pattern.startswith(PART) or any(fnmatchcase(name, pattern) for name in _USUAL_PARTS):
        return True
    return any(entry.name.startswith(PART) and fnmatchcase(entry.name, pattern) for entry in entries)


def may_select_parts(pattern: str) -> bool:
    """Return whether `selects_parts` can be true of this pattern in any folder."""
    start = literal_start(pattern)
    return PART.startswith(start) or start.startswith(PART)
