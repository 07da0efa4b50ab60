"""Works with paths within an output folder. They are relative, with `/` between their names."""

import posixpath
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from mapreduce.storage.inputs import is_skipped


def is_safe(path: str) -> bool:
    """Return whether a path stays inside the folder, and readers would not pass over it."""
    return all(name and "\0" not in name and not is_skipped(name) for name in path.split("/"))


def folded(name: str) -> str:
    """Return a name with its case and Unicode spelling made uniform, as a disk like a Mac's compares it."""
    return unicodedata.normalize("NFC", name).casefold()


def folders_above(path: str) -> Iterator[str]:
    """Yield the folders that hold a path, from the innermost outwards, without the output folder itself."""
    while path := posixpath.dirname(path):
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    """Return all the folders that hold these paths, without the output folder itself."""
    return {folder for path in paths for folder in folders_above(path)}


def stale_folders(obsolete: Iterable[str], new: Iterable[str]) -> list[str]:
    """Return the folders that hold obsolete files and no new ones, each before the folder that holds it."""
    return sorted(folders_of(obsolete) - folders_of(new), reverse=True)


def leaves(entries: Callable[[str], Mapping[str, bool]], folder: str = "") -> Iterator[str]:
    """Yield the files and hidden folders at any depth, and each empty folder with a `/` at its end.

    `entries` gives a folder's names, and whether each is a folder.
    """
    found = entries(folder)
    if folder and not found:
        yield f"{folder}/"
    for name in sorted(found):
        path = posixpath.join(folder, name)
        if found[name] and not is_skipped(name):
            yield from leaves(entries, path)
        else:
            yield path


def up_to_hidden(path: str) -> str:
    """Return the leaf that a file is or lies in: its path as far as the first hidden name."""
    names = path.split("/")
    depth = next((depth for depth, name in enumerate(names, 1) if is_skipped(name)), len(names))
    return "/".join(names[:depth])


def in_the_way(paths: Collection[str], others: Iterable[str]) -> str | None:
    """Return the first of `others` that stands where `paths` need a file or a folder, if any does."""
    files, folders = set(paths), folders_of(paths)
    for other in others:
        if other in folders or other in files or not files.isdisjoint(folders_above(other)):
            return other
    return None
