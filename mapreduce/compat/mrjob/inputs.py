"""Refuses a job's inputs if mrjob would read different data from them than we would."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from mapreduce.errors import JobFailed
from mapreduce.storage.disk import DiskTree
from mapreduce.storage.manifest import HIDDEN_MANIFEST, MANIFEST, Manifest
from mapreduce.storage.walk import Walk


def check_inputs(names: Sequence[str]) -> None:
    """Raise JobFailed if these inputs overlap, or if one is a folder with hidden data."""
    _check_named_once(names)
    _check_nothing_hidden(names)


def _check_named_once(names: Sequence[str]) -> None:
    """Refuse inputs that overlap, since mrjob reads a file once for each name, and we would read it once."""
    paths: Counter[str] = Counter()
    for name in names:
        paths.update([os.path.realpath(match) for match in _matches(name)] or [name.rstrip("/")])
    for path, times in paths.items():
        if times > 1 or any(str(folder) in paths for folder in PurePath(path).parents):
            raise JobFailed(
                f"The inputs name {path} twice, and it would be read only once here. Name it once."
            )


def _check_nothing_hidden(names: Sequence[str]) -> None:
    """Refuse a folder with data that we would pass over, since mrjob's local runners would read it."""
    folders = [path for name in names for path in _matches(name) if os.path.isdir(path)]
    for folder in folders:
        with suppress(OSError):  # The job will report it.
            walk = Walk(DiskTree(), folder)
            for path in (file for skipped in sorted(walk.skipped) for file in _files_in(Path(skipped))):
                if path.stat().st_size and not _is_our_manifest(path):
                    raise JobFailed(
                        f"The input {folder} holds {path}, which mrjob reads on this machine and passes over "
                        "on Hadoop. Remove it, or name the files that you want, as with "
                        f"'{os.path.join(folder, '*')}'."
                    )


def _matches(name: str) -> list[str]:
    return [name] if os.path.exists(name) else glob.glob(name)


def _files_in(path: Path) -> list[Path]:
    return [each for each in (path, *path.rglob("*")) if each.is_file()]


def _is_our_manifest(path: Path) -> bool:
    return path.name in (MANIFEST, HIDDEN_MANIFEST) and Manifest.decode(path.read_bytes()) is not None
