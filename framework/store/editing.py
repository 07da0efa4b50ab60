"""Making folders, moving and removing. A client works out the edits, and the master checks that they hold."""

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
    _apply(store, ([Edit(normal(path), Entry(stored_at=time.time()))] for path in paths))


def remove(
    store: Store, patterns: Iterable[str], marker: str, *, recursive: bool, missing_ok: bool = False
) -> None:
    """Nothing is removed unless every pattern is in order."""
    files: dict[str, File] = {}
    bundles: set[str] = set()
    for pattern in patterns:
        if normal(pattern) == "/":  # as when a variable in `/$name` is not set
            raise StoreError("That is the whole store. To remove all that it holds, name '/*'.")
        for file in (store.find if missing_ok else store.require)(pattern, "deep"):
            if file.entry.is_folder and not recursive:
                raise StoreError(f"{file.path} is a folder. Remove it and all that it holds with -R.")
            if not file.derived:
                files[file.path] = file
            elif not file.entry.is_folder:
                folder = file.path.removesuffix(f"/{file.derived}")
                if file.top > len(folder):
                    raise StoreError(f"Derived files are removed by the folder: use rm -R on {folder}.")
                bundles.add(file.entry.blob)
    edits = {path: [Edit(path, None, files[path].entry.blob)] for path in reversed(files)}
    _apply(store, _by_output(edits, marker))
    if bundles:
        store.tell_master(Change(new_id(), discard=tuple(bundles)))


def move(store: Store, patterns: Iterable[str], destination: str, marker: str) -> None:
    files = list({file.path: file for each in patterns for file in store.require(each, "deep")}.values())
    tops = {file.path[: file.top] for file in files}
    into = is_folder_destination(store, destination, several=len(tops) > 1)
    if files[0].entry.is_folder and len(tops) == 1 and not store.entry(destination):
        into = False  # `mv /old /new/` renames, as on disk
    moves: dict[str, File] = {}
    for file in files:
        top = file.path[: file.top]
        target = normal(f"{destination}/{posixpath.basename(top) if into else ''}/{file.path[file.top :]}")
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
        file.path: [Edit(target, file.entry), Edit(file.path, None, file.entry.blob)]
        for target, file in moves.items()
    }
    _apply(store, _by_output(edits, marker))


def is_folder_destination(store: Store, destination: str, *, several: bool) -> bool:
    entry = store.entry(destination)
    into = several or destination.endswith("/")
    if into and entry and not entry.is_folder:
        raise StoreError(
            f"{normal(destination)} is a file in the store, and the destination must be a folder."
        )
    return into or bool(entry and entry.is_folder)


def _by_output(edits: dict[str, list[Edit]], marker: str) -> Iterable[list[Edit]]:
    """The edits of each path, and of all beside or below a `marker` together, so that outputs stay whole."""
    outputs = {folder for folder, name in map(posixpath.split, edits) if name == marker}
    groups: defaultdict[str, list[Edit]] = defaultdict(list)
    for path, its_edits in edits.items():
        above = map(str, reversed(PurePosixPath(path).parents))
        groups[next((folder for folder in above if folder in outputs), path)] += its_edits
    return groups.values()


def _apply(store: Store, groups: Iterable[list[Edit]]) -> None:
    """Each group is made whole or not at all."""
    batch: list[Edit] = []
    for group in groups:
        if batch and len(batch) + len(group) > EDITS_AT_ONCE:
            store.tell_master(Change(new_id(), tuple(batch)))
            batch = []
        batch += group
    if batch:
        store.tell_master(Change(new_id(), tuple(batch)))
