"""Finds the store's names that match a pattern. They come in order, so that a listing can have pages.

Derived files, which shell pipelines make, are not in the tree of names. They appear in the folder `INPUT.d`
beside their input, or under `/reduce`.

A **part** is what stands between two slashes of a pattern. A search's **reach** says how much it gives of a
folder that matches: the folder alone, its children too, or all below it. An **outline** is the reach for a
job that lists its input: all that its directory walker may look at, so that the walker can decide by itself.
"""

import fnmatch
import heapq
import re
from collections.abc import Callable, Iterator
from itertools import chain, dropwhile
from typing import NamedTuple

from framework.protocol.store_messages import Find
from framework.roles.metadata.names import DERIVED, REDUCE, Inode, has_wildcard, parts_of, wants_folders

# A name that begins so may be a marker, like `_SUCCESS`, which says if a job can read the files beside it.
MARKER_STARTS = (".", "_")
_IS_FOLDER = "."  # stands last among a pattern's parts for the slash at its end

Parts = tuple[str, ...]
# This gives the tree that was derived from a blob, or for "" the tree of /reduce.
DerivedTrees = Callable[[str], Inode | None]


class Match(NamedTuple):
    """A name that a search gives."""

    path: str
    node: Inode
    top: int  # the length of the path that the pattern matched, which this one is or lies in


def search(find: Find, root: Inode, derived: DerivedTrees) -> Iterator[Match]:
    """Yield what a Find asks for from its start on, in order of name, with a folder before what it holds."""
    kind = _Outline if find.reach == "outline" else _Search
    return kind(find, derived).run(root)


def reaches_derived(part: str, name: str) -> bool:
    """Return whether a part of a pattern, if it matches a derived folder's name, also leads into it."""
    return part == name or part.endswith(DERIVED)


class _Search:
    """Matches one pattern as a shell would, for the store's commands."""

    def __init__(self, find: Find, derived: DerivedTrees) -> None:
        self._find, self._derived = find, derived
        self._start = parts_of(find.start)
        self._tried: set[tuple[str, Inode, int]] = set()  # This keeps a pattern with many ** quick.

    def run(self, root: Inode) -> Iterator[Match]:
        """Yield each match once, leaving out those before the Find's start."""
        parts = tuple(parts_of(self._find.pattern))
        if wants_folders(self._find.pattern):
            parts += (_IS_FOLDER,)
        last = None
        for match in dropwhile(lambda each: parts_of(each.path) < self._start, self._match("", root, parts)):
            if match.path != last:
                last = match.path
                yield match if match.path else match._replace(path="/")

    def _match(self, path: str, node: Inode, parts: Parts) -> Iterator[Match]:
        """Yield what the remaining parts of the pattern match at or below a node."""
        if not parts:
            yield from self._reach(path, node, len(path))
            return
        if not node.is_folder:
            return
        part, rest = parts[0], parts[1:]
        if part == _IS_FOLDER:
            yield from self._reach(path, node, len(path))
        # As on disk, a[1].txt is a name before it is a pattern.
        elif part in node.children or self._find.literal or not has_wildcard(part):
            if child := self._child(path, node, part):
                yield from self._match(f"{path}/{part}", child, rest)
        elif part != "**":
            for name, child in self._matching(part, path, node):
                yield from self._match(f"{path}/{name}", child, rest)
        else:
            yield from self._match_any_depth(path, node, parts)

    def _match_any_depth(self, path: str, node: Inode, parts: Parts) -> Iterator[Match]:
        """Yield what a pattern that begins with ** matches in a folder.

        The ** stands for no folder (`here`), or for one or more (`below`).
        """
        if (path, node, len(parts)) in self._tried:
            return
        self._tried.add((path, node, len(parts)))
        rest = parts[1:]
        # A ** at the end gives what a folder holds, and the folder itself only if it is empty.
        here = self._match(path, node, rest) if rest or not node.children else ()
        below = chain.from_iterable(
            self._match(f"{path}/{name}", child, parts if child.is_folder else rest)
            for name, child in self._matching("*", path, node)
        )
        yield from heapq.merge(here, below, key=lambda match: (match.path.split("/"), match.top))

    def _matching(self, part: str, path: str, node: Inode) -> list[tuple[str, Inode]]:
        """Return the children that one part matches. Only a leading dot matches a leading dot."""
        matches = re.compile(fnmatch.translate(part)).match
        children = self._children(path, node, derived=part.endswith(DERIVED))
        return [
            (name, child) for name, child in children if matches(name) and (name[0] != "." or part[0] == ".")
        ]

    def _reach(self, path: str, node: Inode, top: int) -> Iterator[Match]:
        """Yield a match, and as much of what it holds as the Find asks for."""
        yield Match(path, node, top)
        if self._find.reach == "children":
            for name, child in self._children(path, node, derived=True):
                yield Match(f"{path}/{name}", child, top)
        elif self._find.reach != "match" and node.children:
            for name, child in self._children(path, node, derived=False):
                yield from self._reach(f"{path}/{name}", child, top)

    def _children(self, path: str, node: Inode, *, derived: bool) -> list[tuple[str, Inode]]:
        """Return a folder's children in order of name, with its derived folders if those are wanted."""
        children = list(node.children.items())
        if derived:
            for name in (REDUCE, *(stored + DERIVED for stored in node.children)):
                if child := self._derived_folder(path, node, name):
                    children.append((name, child))
        # Leaving out what lies before the start makes a late page of a listing as quick as the first.
        folder = parts_of(path)
        if len(folder) < len(self._start) and folder == self._start[: len(folder)]:
            children = [(name, child) for name, child in children if name >= self._start[len(folder)]]
        return sorted(children, key=lambda child: child[0])

    def _child(self, path: str, node: Inode, name: str) -> Inode | None:
        return node.children.get(name) or self._derived_folder(path, node, name)

    def _derived_folder(self, path: str, node: Inode, name: str) -> Inode | None:
        """Return a folder's derived folder of this name (`INPUT.d`, or `reduce` at the top), or else None."""
        if name in node.children:  # A stored name hides a derived one, so that no job reads both.
            return None
        if not path and name == REDUCE:
            return self._derived("")
        source = node.children.get(name.removesuffix(DERIVED)) if name.endswith(DERIVED) else None
        if source and source.entry and source.entry.blob and not source.derived:
            return self._derived(source.entry.blob)
        return None


class _Outline(_Search):
    """Gives all that a job's walker may look at for one pattern, and leaves every decision to that walker.

    That is each folder on the way with the markers in it, and each name that could match with all that it
    holds. So here wildcards match hidden names, and a part counts both as a name and as a pattern.
    """

    def _match(self, path: str, node: Inode, parts: Parts) -> Iterator[Match]:
        """Follow the pattern's plain names down to its first wildcard or its end, and visit that node."""
        if not parts or parts[0] == _IS_FOLDER or has_wildcard(parts[0]):
            yield from self._visit(path, node, {parts})
        elif child := self._child(path, node, parts[0]):
            yield from self._match(f"{path}/{parts[0]}", child, parts[1:])

    def _visit(self, path: str, node: Inode, rests: set[Parts]) -> Iterator[Match]:
        """Yield a node and what counts below it.

        A ** can reach a node in several ways, and `rests` has the rest of the pattern for each of them.
        """
        rests = {ahead for rest in rests for ahead in _without_optional_parts(rest)}
        # Nothing is left to match below this node, so it is given with all that it holds.
        if rests == {()} or not node.is_folder:
            yield from self._reach(path, node, top=0)
            return
        yield Match(path, node, top=0)
        # A derived folder is either /reduce or has a name that ends in `.d`.
        wants_derived = any(reaches_derived(rest[0], REDUCE) for rest in rests if rest)
        for name, child in self._children(path, node, derived=wants_derived):
            is_stored = name in node.children
            steps = (_step(rest, name, child, is_stored=is_stored) for rest in rests)
            if below := {rest for rest in steps if rest is not None}:
                yield from self._visit(f"{path}/{name}", child, below)
            elif is_stored and name.startswith(MARKER_STARTS):
                yield Match(f"{path}/{name}", child, top=0)


def _without_optional_parts(parts: Parts) -> Iterator[Parts]:
    """Yield each rest of a pattern that applies in a folder.

    A leading ** may stand for no folders at all, and a slash at the end is satisfied by the folder itself.
    """
    while parts and parts[0] in ("**", _IS_FOLDER):
        if parts[0] == "**":
            yield parts
        parts = parts[1:]
    yield parts


def _step(parts: Parts, name: str, child: Inode, *, is_stored: bool) -> Parts | None:
    """Return what is left of a pattern inside a folder's child, or None if it does not lead there."""
    if not parts:  # The folder has matched, and so stands for all that it stores.
        return parts if is_stored else None
    part, rest = parts[0], parts[1:]
    if part == "**":
        return parts if is_stored and child.is_folder else None
    if not (name == part or fnmatch.fnmatchcase(name, part)):
        return None
    if rest and not child.is_folder:  # The pattern goes on, but a file holds nothing.
        return None
    if not (is_stored or reaches_derived(part, name)):  # A wildcard alone never leads into a derived folder.
        return None
    return rest
