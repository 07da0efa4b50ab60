"""A shelf, which is a folder of small files, in the store."""

from collections.abc import Iterator
from contextlib import contextmanager

from framework.executor.context import TaskContext
from framework.protocol.store_messages import Change, Edit
from framework.store.client import Store
from framework.store.upload import Upload, new_id
from mapreduce.storage.store.access import in_task, path_in
from mapreduce.storage.store.tree import children


class StoreShelf:
    """Reads and writes the files of one folder, each in a change of its own."""

    def __init__(self, store: Store, url: str) -> None:
        self._store, self._path = store, path_in(url).rstrip("/")

    def names(self) -> list[str]:
        return list(children(self._store, self._path))

    def read(self, name: str) -> bytes | None:
        for file in self._store.find(f"{self._path}/{name}", literal=True):
            with self._store.open_file(file) as content:
                return content.read()
        return None

    def write(self, name: str, content: bytes) -> None:
        change = new_id()
        upload = Upload(self._store, change)
        writer = upload.create(new_id())
        writer.write(content)
        entry = writer.finish()
        edit = Edit(f"{self._path}/{name}", entry, holders=upload.settle()[entry.blob])
        self._store.tell_master(Change(change, (edit,)))

    def remove(self, name: str) -> None:
        self._store.tell_master(Change(new_id(), (Edit(f"{self._path}/{name}", None),)))


@contextmanager
def reach_store(url: str, service: str, task: TaskContext) -> Iterator[StoreShelf]:
    """Give a task a shelf in the store."""
    with in_task(service, task) as store:
        yield StoreShelf(store, url)
