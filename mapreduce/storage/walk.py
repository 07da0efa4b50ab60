"""The one walker, which finds the files that a name or pattern stands for in any place.

- A path that exists is a name, even if it has wildcards in it, as `a[1].txt` does.
- A folder stands for all that it holds, at any depth.
- A folder or a wildcard passes over hidden files and markers such as `_SUCCESS`, unless that part of the
  pattern is such a name itself, as `.history*` is.
"""

import glob
from collections.abc import Hashable, Iterator
from fnmatch import fnmatchcase
from typing import Generic

from mapreduce.storage.inputs import is_skipped
from mapreduce.storage.tree import E, Tree, literal_start, selects_parts

ANY_FOLDERS = "**"


class Walk(Generic[E]):
    """Holds all that one pattern leads to in a tree, and what it passes over. Making one does the walk.

    `only_folders` says that the user wrote the pattern with a slash at its end.
    """

    def __init__(self, tree: Tree[E], pattern: str, *, only_folders: bool = False) -> None:
        self.tree, self.pattern, self.only_folders = tree, pattern, only_folders
        self.matches: set[str] = set()  # the files and folders that the pattern itself stands for
        self.files: dict[str, E] = {}  # the files among the matches and below them, by path
        self.whole_folders: set[str] = set()  # the folders among the matches and below them
        self.part_folders: set[str] = set()  # the folders whose `part-*` files, if any, were asked for
        self.skipped: set[str] = set()  # the hidden files, hidden folders and markers that were passed over
        self._tried: set[tuple[str, int]] = set()  # This keeps a pattern with many ** quick.

        named = tree.find(pattern, only_folders=only_folders)
        self.is_one_named_file = len(named) == 1 and not named[0].is_folder
        for entry in named:
            self._take(entry)
        if not named and glob.has_magic(pattern):
            self._expand()

    def paths(self) -> set[str]:
        """Return the paths of the files that were found, and of all that was passed over."""
        return self.files.keys() | self.skipped

    def _expand(self) -> None:
        """Match the pattern, starting in the last folder that it names outright."""
        start = literal_start(self.pattern).rfind("/") + 1
        top = self.pattern[:start].removesuffix("/") or self.pattern[:start]
        parts = [part for part in self.pattern[start:].split("/") if part not in ("", ".")]
        if top and parts[0] == ANY_FOLDERS:
            self.tree.prefetch(top)
            if not self.tree.is_folder(top):
                return

        # Since a folder stands for all that it holds, `logs/**` means `logs/`, and `**` alone means `*`.
        takes_files = not self.only_folders
        while parts and parts[-1] == ANY_FOLDERS:
            parts.pop()
            takes_files = False
        if not (top or parts):
            parts, takes_files = ["*"], not self.only_folders
        self._match(top, parts, takes_files=takes_files, above=frozenset())

    def _match(self, folder: str, parts: list[str], *, takes_files: bool, above: frozenset[Hashable]) -> None:
        """Take what the remaining parts of the pattern match in a folder.

        `above` has the folders that a ** has entered, so that a link back to one is not followed.
        `takes_files` says whether the last part may match files as well as folders.
        """
        if not parts:
            self._take_folder(folder)
            return
        part, *rest = parts
        if part == ANY_FOLDERS:
            identity = self.tree.identity(folder)
            if identity in above or (folder, len(parts)) in self._tried:
                return
            self._tried.add((folder, len(parts)))
            self.tree.prefetch(folder)
            self._match(folder, rest, takes_files=takes_files, above=above)
            for child in self._children(folder, "*", only_folders=True):
                self._match(child.path, parts, takes_files=takes_files, above=above | {identity})
        elif rest or not takes_files:
            for child in self._children(folder, part, only_folders=True):
                self._match(child.path, rest, takes_files=takes_files, above=above)
        else:
            for child in self._children(folder, part, only_folders=False):
                self._take(child)

    def _take(self, match: E) -> None:
        if match.is_folder:
            self._take_folder(match.path)
        else:
            self.matches.add(match.path)
            self.files[match.path] = match

    def _take_folder(self, match: str) -> None:
        self.matches.add(match)
        self._descend(match, above=frozenset())

    def _descend(self, folder: str, above: frozenset[Hashable]) -> None:
        """Take all the files below a folder. A link that leads back to one of `above` is not followed."""
        identity = self.tree.identity(folder)
        if identity in above:
            return
        self.whole_folders.add(folder)
        self.tree.prefetch(folder)
        for child in self._children(folder, "*", only_folders=False):
            if child.is_folder:
                self._descend(child.path, above | {identity})
            else:
                self.files[child.path] = child

    def _children(self, folder: str, part: str, *, only_folders: bool) -> Iterator[E]:
        """Yield the entries of a folder that match one part of a pattern, and note those passed over."""
        entries = self.tree.children(folder, part, only_folders=only_folders)
        if not only_folders and selects_parts(part, entries):
            self.part_folders.add(folder)
        asks_for_hidden = is_skipped(part)
        for entry in entries:
            name = entry.name
            if not fnmatchcase(name, part) or (only_folders and not entry.is_folder):
                continue
            # The names in a tar often begin with `./`, and that folder hides nothing.
            if is_skipped(name) and not asks_for_hidden and name != ".":
                self.skipped.add(entry.path)
            else:
                yield entry
