"""Finding the files that a name or pattern stands for, on this machine's disk."""

import glob
import os
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from mapreduce.errors import JobFailed
from mapreduce.files.inputs import is_hidden_match
from mapreduce.files.output import INTENT, MANIFEST, STAGING


class Walk:
    """Unlike `glob`, it tells what it passes over, and raises OSError for a folder that it cannot read."""

    def __init__(self) -> None:
        self.roots: list[str] = []  # where it began and where links led it, resolved
        self.skipped: set[str] = set()

    def matches(self, pattern: str) -> list[str]:
        if _exists(pattern):  # so that a[1].txt is a name before it is a pattern
            return [pattern]
        if not glob.has_magic(pattern):
            return []
        return list(self._matches("/" if os.path.isabs(pattern) else "", pattern.split("/"), frozenset()))

    def _matches(self, path: str, parts: Sequence[str], above: frozenset[str]) -> Iterator[str]:
        if not parts:
            yield from [path] if _exists(path) else []
        elif not glob.has_magic(parts[0]):
            yield from self._matches(os.path.join(path, parts[0]), parts[1:], above)
        elif not os.path.isdir(path or "."):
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
        if STAGING in names and MANIFEST not in names and any(Path(folder, STAGING).glob(f"*/{INTENT}")):
            raise JobFailed(
                f"Cannot read the input {folder or '.'}: a job is replacing its parts, or was killed "
                "while it did. The next run into that folder completes it."
            )
        for name in names:
            path = os.path.join(folder, name)
            if fnmatchcase(name, pattern) and (not only_folders or os.path.isdir(path)):
                if is_hidden_match([name], [pattern]):
                    self.skipped.add(path)
                else:
                    yield path


def _exists(path: str) -> bool:
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True
