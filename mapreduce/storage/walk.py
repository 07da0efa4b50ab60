"""Finding the files that a name or pattern stands for, on this machine's disk."""

import errno
import glob
import os
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from mapreduce.errors import JobFailed
from mapreduce.storage.completeness import Tree, selects_parts
from mapreduce.storage.inputs import is_hidden_match
from mapreduce.storage.manifest import PART, Manifest, Part


class LocalWalk(Tree):
    """Unlike `glob`, it tells what it passes over, and raises OSError for a folder that it cannot read."""

    def __init__(self) -> None:
        super().__init__()
        self.roots: list[str] = []  # where it began and where links led it, resolved
        self.skipped: set[str] = set()
        self._to_check: dict[str, set[str]] = {}  # folders, with their entries
        self._others: dict[str, set[str]] = {}

    def matches(self, pattern: str) -> list[str]:
        if exists(pattern):  # so that a[1].txt is a name before it is a pattern
            return [pattern]
        if not glob.has_magic(pattern):
            return []
        return list(self._matches("/" if os.path.isabs(pattern) else "", pattern.split("/"), frozenset()))

    def _matches(self, path: str, parts: Sequence[str], above: frozenset[str]) -> Iterator[str]:
        if not parts:
            yield from [path] if exists(path) else []
        elif not glob.has_magic(parts[0]):
            if len(parts) == 1 and parts[0].startswith(PART) and _is_folder(path):
                self._to_check[path] = set(os.listdir(path))
            yield from self._matches(os.path.join(path, parts[0]), parts[1:], above)
        elif not _is_folder(path or "."):
            return
        elif parts[0] != "**":
            for child in self._children(path, parts[0], only_folders=len(parts) > 1):
                yield from self._matches(child, parts[1:], above)
        elif len(parts) == 1:  # a folder is read with all that it holds
            yield from [path] if path else self._children(path, "*")
        elif (real := os.path.realpath(path)) not in above:  # else a link leads back up
            yield from self._matches(path, parts[1:], above)
            for child in self._children(path, "*", only_folders=True):
                yield from self._matches(child, parts, above | {real})

    def paths(self, pattern: str) -> list[str]:
        """Return all that a pattern leads to, with what is passed over."""
        return [*(file for match in self.matches(pattern) for file in self.files(match)), *self.skipped]

    def files(self, path: str, above: frozenset[tuple[int, int]] = frozenset()) -> Iterator[str]:
        status = os.lstat(path)
        if not above or stat.S_ISLNK(status.st_mode):
            self.roots.append(os.path.realpath(path))
            status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            yield path
        elif not stat.S_ISDIR(status.st_mode):
            raise JobFailed(
                f"Cannot read the input {path}: it is not a regular file. Save its data to one first."
            )
        elif (identity := (status.st_dev, status.st_ino)) not in above:  # else a link leads back up
            for child in self._children(path, "*"):
                yield from self.files(child, above | {identity})

    def _children(self, folder: str, pattern: str, *, only_folders: bool = False) -> Iterator[str]:
        names = os.listdir(folder or ".")
        if not only_folders and selects_parts(pattern, names):
            self._to_check[folder or "."] = set(names)
        for name in names:
            if not fnmatchcase(name, pattern):
                continue
            path = os.path.join(folder, name)
            if is_hidden_match([name], [pattern]):
                self.skipped.update([path] if not only_folders or os.path.isdir(path) else [])
            elif not only_folders or _is_folder(path):
                yield path

    def check_folders(self) -> None:
        """Raises JobFailed if a folder that the files were taken from is incomplete."""
        for folder in self._to_check:
            self.check(folder, lambda name: name or ".")

    def names(self, folder: str) -> set[str]:
        if folder in self._to_check:
            return self._to_check[folder]
        if folder not in self._others:
            self._others[folder] = set(names_in(folder))
        return self._others[folder]

    def holds(self, folder: str, name: str) -> bool:
        return _is_folder(os.path.join(folder, name))

    def read(self, path: str) -> bytes | None:
        return read_file(path)

    def intact(self, path: str, part: Part, manifest: Manifest) -> bool:
        return os.path.getsize(path) == part.size_bytes


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")
    except (FileNotFoundError, NotADirectoryError):
        return []


def read_file(path: str) -> bytes | None:
    """Empty if it is no regular file."""
    try:
        return Path(path).read_bytes() if stat.S_ISREG(os.stat(path).st_mode) else b""
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_folder(path: str) -> bool:
    """`os.path.isdir` says no when it cannot tell."""
    try:
        return stat.S_ISDIR(os.stat(path).st_mode)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return False
        raise


def exists(path: str | Path) -> bool:
    """Raises OSError if it cannot tell."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True
