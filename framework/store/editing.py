"""Making folders, moving and removing. A client works out the edits, and the master checks that they hold.

An edit gives one path a new entry, or removes it. A change is one request with some edits, which are made
whole or not at all. In a listing, `file.path[: file.top]` is the path that the pattern matched: the file
itself, or a folder above it.
"""

import posixpath
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from framework.protocol.store_messages import Change, Edit, Entry, File, StoreError
from framework.roles.metadata.names import normal
from framework.store.client import Store
from framework.store.upload import new_id

EDITS_AT_ONCE = 4000


def make_folders(store: Store, paths: Iterable[str]) -> None:
    """Make folders, with their parents."""
    _apply(store, ([Edit(normal(path), Entry(stored_at=time.time()))] for path in paths))


def remove(
    store: Store, patterns: Iterable[str], marker: str, *, recursive: bool, missing_ok: bool = False
) -> None:
    """Remove what the patterns match. If any pattern is refused, nothing is removed.

    A file called `marker` shows that its folder is a job's output, which is removed in one change. Derived
    files, which tasks have left beside an input, share blobs called bundles and go only a folder at a time.
    """
    files: dict[str, File] = {}
    bundles: set[str] = set()
    for pattern in patterns:
        if normal(pattern) == "/":  # It may come of a variable that is not set, as in `/$name`.
            raise StoreError("That is the whole store. To remove all that it holds, name '/*'.")
        found = store.find(pattern, "deep") if missing_ok else store.require(pattern, "deep")
        for file in found:
            if file.entry.is_folder and not recursive:
                raise StoreError(f"{file.path} is a folder. Remove it and all that it holds with -R.")
            if not file.derived:
                files[file.path] = file
            elif not file.entry.is_folder:
                folder = file.path.removesuffix(f"/{file.derived}")
                # The pattern matched something inside the folder, and not the folder as a whole.
                if file.top > len(folder):
                    raise StoreError(f"Derived files are removed by the folder: use rm -R on {folder}.")
                bundles.add(file.entry.blob)
    # The order is reversed so that each folder goes after what it holds.
    edits = {path: [Edit(path, None, expected=files[path].entry.blob)] for path in reversed(files)}
    _apply(store, _by_output(edits, marker))
    if bundles:
        store.tell_master(Change(new_id(), discard=tuple(bundles)))


def move(store: Store, patterns: Iterable[str], destination: str, marker: str) -> None:
    """Rename what the patterns match, or move it into a folder, with the rules of `mv`.

    A file called `marker` shows that its folder is a job's output, which is moved in one change.
    """
    files = list({file.path: file for each in patterns for file in store.require(each, "deep")}.values())
    tops = {file.path[: file.top] for file in files}  # the matches themselves, without what they hold
    into = is_folder_destination(store, destination, several=len(tops) > 1)
    if files[0].entry.is_folder and len(tops) == 1 and not store.entry(destination):
        into = False  # `mv /old /new/` renames, as on disk.
    moves: dict[str, File] = {}
    for file in files:
        top = file.path[: file.top]
        name = posixpath.basename(top) if into else ""
        target = normal(f"{destination}/{name}/{file.path[file.top :]}")
        if file.derived:
            raise StoreError(f"{top} is derived, and moves only with its input. Copy it with get and store.")
        if f"{target}/".startswith(f"{top}/"):
            raise StoreError(f"Cannot move {top or '/'} onto or into itself.")
        if target in moves:
            raise StoreError(f"{moves[target].path} and {file.path} would both become {target}.")
        moves[target] = file
    if clashes := moves.keys() & {file.path for file in files}:
        raise StoreError(f"{min(clashes)} would be both moved and replaced.")
    edits = {
        file.path: [Edit(target, file.entry), Edit(file.path, None, expected=file.entry.blob)]
        for target, file in moves.items()
    }
    _apply(store, _by_output(edits, marker))


def is_folder_destination(store: Store, destination: str, *, several: bool) -> bool:
    """Return whether sources go into the destination, and do not take its name.

    Raises StoreError if they must go into it and it is a file.
    """
    entry = store.entry(destination)
    into = several or destination.endswith("/")
    if into and entry and not entry.is_folder:
        raise StoreError(
            f"{normal(destination)} is a file in the store, and the destination must be a folder."
        )
    return into or bool(entry and entry.is_folder)


def _by_output(edits: dict[str, list[Edit]], marker: str) -> Iterable[list[Edit]]:
    """Group the edits of all paths beside or below a `marker`, so that outputs stay whole.

    The edits of any other path are a group by themselves.
    """
    outputs = {folder for folder, name in map(posixpath.split, edits) if name == marker}
    groups: defaultdict[str, list[Edit]] = defaultdict(list)
    for path, its_edits in edits.items():
        above = map(str, reversed(PurePosixPath(path).parents))
        outermost_output = next((folder for folder in above if folder in outputs), None)
        groups[outermost_output or path] += its_edits
    return groups.values()


def _apply(store: Store, groups: Iterable[list[Edit]]) -> None:
    """Send edits in batches, in which each group is made whole or not at all."""
    batch: list[Edit] = []
    for group in groups:
        if batch and len(batch) + len(group) > EDITS_AT_ONCE:
            store.tell_master(Change(new_id(), tuple(batch)))
            batch = []
        batch += group
    if batch:
        store.tell_master(Change(new_id(), tuple(batch)))
