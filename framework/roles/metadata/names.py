"""The tree of names, and patterns over it."""

import fnmatch
import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, dropwhile

from framework.protocol.store_messages import Entry, Find, StoreError

FOLDER = Entry()
DERIVED = ".d"
REDUCE = "reduce"
MAX_PART_BYTES = 255  # so that `get` can write every name
MAX_DEPTH = 100


def parts_of(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def normal(path: str) -> str:
    """The one spelling of a path. Raises StoreError if the store can have no such name."""
    parts = parts_of(path)
    if re.search("[\0\ud800-\udfff]", path):
        problem = "it is not UTF-8 text"
    elif ".." in parts:
        problem = "it has `..` in it"
    elif any(len(part.encode()) > MAX_PART_BYTES for part in parts):
        problem = f"a part of it is longer than {MAX_PART_BYTES} bytes"
    elif len(parts) > MAX_DEPTH:
        problem = f"it is more than {MAX_DEPTH} folders deep"
    else:
        return "/" + "/".join(parts)
    raise StoreError(f"{path!r:.300} cannot be a name in the store: {problem}.")


def wants_folders(pattern: str) -> bool:
    """As in a shell, `logs/*/` leaves out the files in `logs`."""
    return pattern.endswith(("/", "/."))


def has_wildcard(text: str) -> bool:
    return any(char in text for char in "*?[")


@dataclass(eq=False, slots=True)
class Inode:
    """Two journals may disagree on whether a name is a file or a folder, and then it is both."""

    entry: Entry | None = None
    children: dict[str, "Inode"] = field(default_factory=dict)
    derived: str = ""

    @property
    def is_folder(self) -> bool:
        return bool(self.children) or (self.entry or FOLDER).is_folder

    def make(self, path: str) -> "Inode":
        node = self
        for part in parts_of(path):
            node = node.children.get(part) or node.children.setdefault(part, Inode(derived=node.derived))
        return node


class Names:
    def __init__(self) -> None:
        self.root = Inode(FOLDER)
        self.blobs: dict[str, Entry] = {}  # those that have a name
        self.uses: Counter[str] = Counter()
        self.size_bytes = 0

    def get(self, path: str) -> Entry | None:
        node = self.root
        for part in parts_of(path):
            if part not in node.children:
                return None
            node = node.children[part]
        return node.entry or FOLDER

    def set(self, path: str, entry: Entry | None) -> Entry | None:
        """Returns what was there."""
        node = self.root.make(path)
        old, node.entry = node.entry, entry
        if old and old.blob:
            self.size_bytes -= old.size_bytes
            self.uses[old.blob] -= 1
            if not self.uses[old.blob]:
                del self.uses[old.blob], self.blobs[old.blob]
        if entry and entry.blob:
            self.size_bytes += entry.size_bytes
            self.uses[entry.blob] += 1
            self.blobs[entry.blob] = entry
        while path and not (node.entry or node.children):
            path, _, name = path.rpartition("/")
            node = self.root.make(path)
            del node.children[name]
        return old


Match = tuple[str, Inode, int]  # a path, its node, and the length of the match that it is or lies in


def _order(match: Match) -> tuple[list[str], int]:
    path, _, top = match
    return path.split("/"), top


class Search:
    """One Find. `derived` gives the tree that was derived from a blob, or for "" that of /reduce."""

    def __init__(self, find: Find, derived: Callable[[str], Inode | None]) -> None:
        self._find, self._derived = find, derived
        self._start = parts_of(find.start)
        self._tried: set[tuple[str, Inode, int]] = set()  # This keeps a pattern with many ** quick.

    def run(self, root: Inode) -> Iterator[Match]:
        """Yield each match from the Find's start on, in order of name, with a folder before what it holds."""
        parts = parts_of(self._find.pattern) + ["."] * wants_folders(self._find.pattern)
        matches = dropwhile(lambda match: parts_of(match[0]) < self._start, self._match("", root, parts))
        last = None
        for path, node, top in matches:
            if path != last:
                last = path
                yield path or "/", node, top

    def _match(self, path: str, node: Inode, parts: list[str]) -> Iterator[Match]:
        if not parts:
            yield from self._reach(path, node, len(path))
            return
        if not node.is_folder:
            return
        part, *rest = parts
        if part == ".":
            yield from self._reach(path, node, len(path))
        # As on disk, a[1].txt is a name before it is a pattern.
        elif part in node.children or self._find.literal or not has_wildcard(part):
            if child := node.children.get(part) or self._beside(path, node, part):
                yield from self._match(f"{path}/{part}", child, rest)
        elif part != "**":
            for name, child in self._like(part, path, node):
                yield from self._match(f"{path}/{name}", child, rest)
        elif (path, node, len(parts)) not in self._tried:
            self._tried.add((path, node, len(parts)))
            here = self._match(path, node, rest) if rest or not node.children else ()
            below = chain.from_iterable(
                self._match(f"{path}/{name}", child, parts if child.is_folder else rest)
                for name, child in self._like("*", path, node)
            )
            yield from heapq.merge(here, below, key=_order)

    def _like(self, part: str, path: str, node: Inode) -> list[tuple[str, Inode]]:
        matches = re.compile(fnmatch.translate(part)).match
        children = self._children(path, node, derived=part.endswith(DERIVED))
        return [
            (name, child) for name, child in children if matches(name) and (name[0] != "." or part[0] == ".")
        ]

    def _reach(self, path: str, node: Inode, top: int) -> Iterator[Match]:
        yield path, node, top
        if self._find.reach == "children":
            for name, child in self._children(path, node, derived=True):
                yield f"{path}/{name}", child, top
        elif self._find.reach == "deep" and node.children:
            for name, child in self._children(path, node, derived=False):
                yield from self._reach(f"{path}/{name}", child, top)

    def _children(self, path: str, node: Inode, *, derived: bool) -> list[tuple[str, Inode]]:
        children = list(node.children.items())
        if derived:
            names = [REDUCE, *(name + DERIVED for name in node.children)]
            children += [(name, child) for name in names if (child := self._beside(path, node, name))]
        # Leaving out what lies before the start makes a late page of a listing as quick as the first.
        folder = parts_of(path)
        if len(folder) < len(self._start) and folder == self._start[: len(folder)]:
            children = [(name, child) for name, child in children if name >= self._start[len(folder)]]
        return sorted(children, key=lambda child: child[0])

    def _beside(self, path: str, node: Inode, name: str) -> Inode | None:
        if name in node.children:  # A stored name hides a derived one, so that no job reads both.
            return None
        if not path and name == REDUCE:
            return self._derived("")
        source = node.children.get(name.removesuffix(DERIVED)) if name.endswith(DERIVED) else None
        if source and source.entry and source.entry.blob and not source.derived:
            return self._derived(source.entry.blob)
        return None
