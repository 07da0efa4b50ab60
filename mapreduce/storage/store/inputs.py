"""Listing and reading a job's input in the store."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import BinaryIO, ClassVar

from msgspec.structs import replace

from framework.executor.context import TaskContext
from framework.protocol.store_messages import SERVICE, Entry, File, Holder
from framework.roles.metadata.names import has_wildcard, parts_of
from framework.store.client import Store
from mapreduce.errors import NoMatch
from mapreduce.storage.client import StorageClient
from mapreduce.storage.completeness import selects_parts
from mapreduce.storage.inputs import InputFile, Listing, is_hidden_match, is_skipped, unmatched
from mapreduce.storage.manifest import OUTPUT_MARKERS
from mapreduce.storage.store.access import in_task, on_client, path_in, service_for, url_of
from mapreduce.storage.store.tree import StoreTree, children
from mapreduce.storage.table_logs import refuse_logged_tables


@dataclass(frozen=True, slots=True)
class StoreStamp:
    """Its repr is the content's alone, so that a cached result outlasts repairs and restarts."""

    xxh3: str
    entry: Entry = field(repr=False)
    holders: tuple[Holder, ...] = field(repr=False)
    service: str = field(repr=False)
    is_exact: ClassVar[bool] = True


def list_files(pattern: str, client: StorageClient) -> Listing:
    with on_client(client) as store:
        return list_in(store, pattern, service_for(client))


def list_in(store: Store, pattern: str, service: str = SERVICE) -> Listing:
    path, listing = path_in(pattern), Listing()
    files = store.find(path, "deep")
    whole: list[str] = []  # the folders that are read with all that they hold
    named, tree = parts_of(path), StoreTree(store)
    for file in files:
        parts, matched = parts_of(file.path), file.path[: file.top].count("/")
        hidden = [is_hidden_match([part], named) for part in parts[:matched]]
        hidden += map(is_skipped, parts[matched:])
        if any(hidden):
            listing.skipped += hidden.index(True) == len(parts) - 1
            continue
        if len(parts) == matched:
            listing.roots.append(url_of(file.path))
        if file.entry.is_folder:
            whole.append(file.path)
        else:
            url, holders = url_of(file.path), tuple(store.holders[name] for name in file.holders)
            stamp = StoreStamp(file.entry.xxh3, file.entry, holders, service)
            listing.files.append(InputFile(url, url, file.entry.size_bytes, stamp, file.holders))
    _check_folders(tree, path, files, whole)
    found = (path_in(file.name) for file in listing.files)
    refuse_logged_tables(tree, [each for each in found if each != path], path, url_of)
    listing.files = [replace(file, columns=tree.columns(path_in(file.name))) for file in listing.files]
    if not files or (has_wildcard(path) and not (listing.roots or listing.files)):
        problem = unmatched(len(files)) if has_wildcard(path) else "there is no such file or folder"
        raise NoMatch(f"Cannot read the input {pattern}: {problem} in the store.")
    return listing


def _check_folders(tree: StoreTree, pattern: str, files: list[File], whole: list[str]) -> None:
    store = tree.store
    found: dict[str, dict[str, File]] = defaultdict(dict)
    for file in files:
        if not file.derived:
            folder, name = posixpath.split(file.path)
            found[folder][name] = file
    folders = {folder: found[folder] for folder in whole}
    above, last = posixpath.split(pattern)
    if has_wildcard(pattern) and last and not any(file.path == pattern for file in files):
        markers = store.find(posixpath.join(above, "_*"))
        marked = (posixpath.split(marker.path) for marker in markers)
        for folder in {folder for folder, name in marked if name in OUTPUT_MARKERS} - folders.keys():
            if selects_parts(last, entries := children(store, folder)):
                # What matches is judged as the job will read it, though the folder may have changed since.
                others = {name: file for name, file in entries.items() if not fnmatchcase(name, last)}
                folders[folder] = others | found[folder]
    tree.folders |= folders
    for folder in folders:
        tree.check(folder, url_of)


@contextmanager
def open_file(file: InputFile, task: TaskContext) -> Iterator[BinaryIO]:
    with (
        in_task(file.stamp.service, task) as store,
        store.open(file.name, file.stamp.entry, file.stamp.holders) as stream,
    ):
        yield stream
