"""Shows this machine's disk as a `Tree`, for the walker that expands folders and patterns.

Unlike those of `os.path`, the functions here never take a failure, such as a denial, for a missing file.
"""

import errno
import glob
import os
import stat
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mapreduce.storage.manifest import PART, Manifest, Part
from mapreduce.storage.tree import Tree, selects_parts


class DiskEntry(NamedTuple):
    """A name in a folder of the disk."""

    path: str
    name: str
    file_type: int  # as `stat.S_IFMT` gives it, for a link itself and not for what it leads to

    @property
    def is_link(self) -> bool:
        return self.file_type == stat.S_IFLNK

    @property
    def is_folder(self) -> bool:
        """Whether it is a folder, or a link that may lead to one."""
        if not self.is_link:
            return self.file_type == stat.S_IFDIR
        try:
            return _is_folder(self.path)
        except OSError:
            return True  # The walk meets this error again if it goes there, and not if it passes over it.

    def is_regular_file(self) -> bool:
        """Return whether it is a regular file or leads to one. Raises OSError for a link that is broken."""
        return stat.S_ISREG(os.stat(self.path).st_mode if self.is_link else self.file_type)


class DiskTree(Tree[DiskEntry]):
    """Shows the disk, following links. The folder "" is the working folder."""

    def __init__(self) -> None:
        self._names: dict[str, set[str]] = {}

    def find(self, path: str, *, only_folders: bool) -> list[DiskEntry]:
        """Return the entry that has exactly this path, in a list that is empty if there is none."""
        try:
            status = os.lstat(os.path.join(path, "") if only_folders else path)
        except (FileNotFoundError, NotADirectoryError):
            return []
        path = path.rstrip("/") or path
        return [DiskEntry(path, os.path.basename(path), stat.S_IFMT(status.st_mode))]

    def is_folder(self, path: str) -> bool:
        return _is_folder(path or ".")

    def children(self, folder: str, pattern: str, *, only_folders: bool) -> list[DiskEntry]:
        """Return a folder's entries. Those that cannot match the pattern may be left out."""
        # A plain name needs no listing, and so no right to list. The exception is a part, whose folder is
        # listed in order to check that the output is complete.
        if not glob.has_magic(pattern) and (only_folders or not pattern.startswith(PART)):
            return self.find(os.path.join(folder, pattern), only_folders=False)
        if not self.is_folder(folder):
            return []
        prefix = os.path.join(folder, "")
        with os.scandir(folder or ".") as listing:
            entries = [DiskEntry(prefix + each.name, each.name, _file_type(each)) for each in listing]
        # The check that an output is complete must judge the very listing that its parts came from.
        if not only_folders and selects_parts(pattern, entries):
            self._names[folder] = {entry.name for entry in entries}
        return entries

    def identity(self, folder: str) -> tuple[int, int]:
        """Return a value that is the same for all the paths that lead to a folder."""
        status = os.stat(folder or ".")
        return status.st_dev, status.st_ino

    def names(self, folder: str) -> set[str]:
        """Return all the names in a folder. If the walk took parts from it, they are those that it saw."""
        if folder not in self._names:
            try:
                self._names[folder] = set(os.listdir(folder or "."))
            except (FileNotFoundError, NotADirectoryError):
                self._names[folder] = set()
        return self._names[folder]

    def has_subfolder(self, folder: str, name: str) -> bool:
        return _is_folder(os.path.join(folder, name))

    def read(self, path: str) -> bytes | None:
        return read_file(path)

    def is_intact(self, path: str, part: Part, manifest: Manifest) -> bool:
        """Return whether a file is still the part that the manifest lists, judging by its size alone."""
        return os.path.getsize(path) == part.size_bytes

    def afresh(self) -> "DiskTree":
        """Return a tree that remembers no listing, for a second walk."""
        return DiskTree()

    def real_paths(self, files: Iterable[str]) -> Iterator[str]:
        """Yield the files' absolute paths, with the links among their folders resolved."""
        real_folder = cache(os.path.realpath)
        for folder, name in map(os.path.split, files):
            yield os.path.join(real_folder(folder), name)

    def shown(self, path: str) -> str:
        """Return a path as a message should show it."""
        return path or "."

    def whereabouts(self) -> str:
        """Return the words that tell, in an error, where a pattern was looked for."""
        return f" (from {os.getcwd()})"


def _file_type(entry: os.DirEntry[str]) -> int:
    """Return an entry's type as `stat.S_IFMT` would. The listing itself tells the usual ones."""
    if entry.is_symlink():
        return stat.S_IFLNK
    if entry.is_file():
        return stat.S_IFREG
    if entry.is_dir():
        return stat.S_IFDIR
    return 0


def _is_folder(path: str) -> bool:
    """Return whether a path leads to a folder. Unlike `os.path.isdir`, it raises if it cannot tell."""
    try:
        return stat.S_ISDIR(os.stat(path).st_mode)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return False
        raise


def exists(path: str | Path) -> bool:
    """Return whether anything has this path, even a broken link. Raises OSError if it cannot tell."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def read_file(path: str) -> bytes | None:
    """Return a file's content: empty if it is no regular file, and None if nothing is there."""
    try:
        return Path(path).read_bytes() if stat.S_ISREG(os.stat(path).st_mode) else b""
    except (FileNotFoundError, NotADirectoryError):
        return None
