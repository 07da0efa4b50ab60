"""Listing and reading a job's input in the store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO, ClassVar

from framework.executor.context import TaskContext
from framework.protocol.store_messages import SERVICE, Entry, Holder
from framework.roles.metadata.names import normal, wants_folders
from framework.store.client import Store
from mapreduce.storage.checking import checked_files
from mapreduce.storage.client import StorageClient
from mapreduce.storage.inputs import InputFile, Listing
from mapreduce.storage.store.access import in_task, on_client, path_in, service_for, url_of
from mapreduce.storage.store.tree import StoreEntry, StoreTree
from mapreduce.storage.walk import Walk


@dataclass(frozen=True, slots=True)
class StoreStamp:
    """Holds what a task needs in order to read a stored file.

    Its repr is the content's alone, so that a cached result outlasts repairs and restarts.
    """

    xxh3: str
    entry: Entry = field(repr=False)
    holders: tuple[Holder, ...] = field(repr=False)
    service: str = field(repr=False)
    is_exact: ClassVar[bool] = True  # The stamp is sure to change when the content does.


def list_files(pattern: str, client: StorageClient) -> Listing:
    """List the files in the job's store that a name or pattern stands for."""
    with on_client(client) as store:
        return list_in(store, pattern, service_for(client))


def list_in(store: Store, pattern: str, service: str = SERVICE) -> Listing:
    """List the files in this store that a name or pattern stands for. Tasks will reach it by `service`."""

    def describe(found: StoreEntry) -> InputFile:
        url, entry, workers = url_of(found.path), found.file.entry, found.file.holders
        holders = tuple(store.holders[worker] for worker in workers)
        stamp = StoreStamp(entry.xxh3, entry, holders, service)
        return InputFile(url, url, entry.size_bytes, stamp, near=workers)

    path = path_in(pattern)
    walk = Walk(StoreTree(store, path), normal(path), only_folders=wants_folders(path))
    roots = [url_of(match) for match in sorted(walk.matches)]
    return Listing(checked_files(walk, pattern, describe), roots, len(walk.skipped))


@contextmanager
def open_file(file: InputFile, task: TaskContext) -> Iterator[BinaryIO]:
    """Open a stored input in a task. It is the very blob that was listed, whatever has its name by now."""
    with (
        in_task(file.stamp.service, task) as store,
        store.open(file.name, file.stamp.entry, file.stamp.holders) as stream,
    ):
        yield stream
