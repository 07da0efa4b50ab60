"""Reading each file once, however many symbolic links in the input lead to it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from mapreduce.storage.inputs import InputFile
from mapreduce.storage.local import LocalStamp


def each_once(files: Iterable[InputFile]) -> Iterator[InputFile]:
    """Yield each file by its most direct name, with the other names that lead to it as its aliases."""
    by_inode = defaultdict(list)
    for file in files:
        key = file.stamp.inode if isinstance(file.stamp, LocalStamp) else file.location
        by_inode[key].append(file)
    for alike in by_inode.values():
        yield from _merged(alike) if len(alike) > 1 else alike


def _merged(files: list[InputFile]) -> Iterator[InputFile]:
    """Yield files that share an inode, with each symbolic link merged into the file that it leads to.

    Hard links stay apart, as do links to a file that is not listed: tools make both for equal files.
    """
    entries = {file.location: _in_real_folder(file.location) for file in files}
    listed = set(entries.values())
    same = defaultdict(list)
    for file in files:
        target = os.path.realpath(file.location)
        same[target if target in listed else entries[file.location]].append(file)
    for names in same.values():
        first, *others = sorted(names, key=lambda file: (_indirectness(file.location), file.name))
        yield replace(first, aliases=tuple(file.name for file in others))


def _in_real_folder(location: str) -> str:
    """Return a path with the links among its folders resolved, but not its last part."""
    return os.path.join(os.path.realpath(os.path.dirname(location)), os.path.basename(location))


def _indirectness(location: str) -> tuple[bool, int]:
    """Return whether a path is a link, and how many of its folders are."""
    linked_folders = [folder for folder in Path(location).parents if os.path.islink(folder)]
    return os.path.islink(location), len(linked_folders)
