"""An output folder in the store.

The commit is one change in the journal, so no reader sees half of it. The change has an id of its own, so
it is made at most once and never after the job is abandoned. Each of its edits names the blob that it
expects to replace, so one that arrives after a later job's is refused.
"""

import posixpath
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import BinaryIO, cast

from xxhash import xxh3_64_hexdigest

from framework.errors import BlockLost, ClusterError, TaskError
from framework.executor.context import TaskContext
from framework.roles.metadata.names import FOLDER, normal
from framework.store.client import UNSIZED, Store
from framework.store.upload import Upload, new_id
from framework.store_messages import Abandon, Change, Edit, Entry, File, StoreError, Written
from mapreduce.errors import JobFailed
from mapreduce.storage.client import StorageClient
from mapreduce.storage.layout import leaves, stale_folders
from mapreduce.storage.manifest import MANIFEST, Manifest, Part, find_manifest
from mapreduce.storage.output import Commit, Committed, Outcome, Output, OutputRequest
from mapreduce.storage.store.access import in_task, on_any_client, on_client, path_in, service_for, url_of

MAX_MANIFEST_BYTES = 256 << 20


@dataclass(frozen=True)
class StoreFolder(Output):
    """Staged files are blobs with no name, until the commit names them all."""

    tag = "store"

    path: str
    service: str
    suffix: str = ""  # tells its change from those of the job's other folders. Release 0.1.0 had none.

    @property
    def change(self) -> str:
        return self.job + self.suffix

    @contextmanager
    def create(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        with in_task(self.service, task) as store:
            upload = Upload(store, self.change)
            writer = upload.create(_suffix(staged))
            yield cast(BinaryIO, writer)
            writer.finish()
            store.tell_master(Written(writer.blob, upload.settle()[writer.blob]))

    @contextmanager
    def open(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        with in_task(self.service, task) as store:
            try:
                entry = Entry(self._blob(staged), UNSIZED)
                with store.open(f"a staged file of {self.name}", entry) as stream:
                    yield stream
            except (TaskError, BlockLost):
                if manifest := self._committed(store):
                    raise Committed(manifest) from None
                raise

    def remove(self, staged: str, task: TaskContext) -> None:
        with in_task(self.service, task) as store:
            store.tell_master(Change(new_id(), discard=(self._blob(staged),)))

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        with in_task(self.service, task) as store:
            try:
                self._swap(commit, store)
            except StoreError:
                if not self._committed(store):
                    self.check_turn(look(store, self.path)[1])
                    raise
            return self._committed(store) or commit.manifest

    def _swap(self, commit: Commit, store: Store) -> None:
        entries, present = look(store, self.path)
        if present and present.job == self.job:
            return
        self.check_turn(present)
        obsolete = self.intent(commit, present, entries).obsolete
        if MANIFEST in entries and not present:
            raise TaskError(f"Job failed: {MANIFEST} has appeared in {self.name}, and no job wrote it.")
        new = {
            part.name: Entry(self._blob(staged), part.size_bytes, part.xxh3, time.time())
            for part, staged in zip(commit.manifest.parts, commit.staged, strict=True)
        }
        upload = Upload(store, self.change)
        for name, content in commit.manifest.files(commit.empty_table).items():
            writer = upload.create(new_id())
            writer.write(content)
            new[name] = writer.finish()
        holders = upload.settle()
        blobs = {name: entry.blob for name, entry in entries.items()}
        # Removals come first, since a name may change from a file's to a folder's, or back.
        edits = [
            Edit(f"{self.path}/{name}", None, blobs.get(name, "")) for name in obsolete if name not in new
        ]
        edits += (Edit(f"{self.path}/{folder}", None, "") for folder in stale_folders(obsolete, new))
        for name, entry in sorted(new.items()):
            edits.append(Edit(f"{self.path}/{name}", entry, blobs.get(name, ""), holders.get(entry.blob, ())))
        store.tell_master(Change(self.change, tuple(edits)))

    def abandon(self, store_token: str | None = None) -> Outcome:
        try:
            with on_any_client(self.job, store_token) as store:
                store.tell_master(Abandon(self.change))
                return self.outcome(look(store, self.path)[1])
        except ClusterError as error:
            return self.unknown(str(error))

    def path_of(self, part: Part) -> str:
        return url_of(f"{self.path}/{part.name}")

    def _blob(self, staged: str) -> str:
        return f"{self.change}-{_suffix(staged)}"

    def _committed(self, store: Store) -> Manifest | None:
        present = look(store, self.path)[1]
        return present if present and present.job == self.job else None


def open_output(request: OutputRequest, client: StorageClient) -> Output:
    refusal = f"Cannot write to {request.folder}:"
    with on_client(client) as store:
        path = normal(path_in(request.folder))
        if path == "/":
            raise JobFailed(f"{refusal} that is the whole store. Name a folder for the output alone.")
        request.check_apart(url_of(path))
        for folder in map(str, (path, *PurePosixPath(path).parents)):
            if not (store.entry(folder) or FOLDER).is_folder:
                raise JobFailed(f"{refusal} {url_of(folder)} is a file, and the output is a folder.")
        entries, present = look(store, path)
    request.check_replaceable(entries, present, lambda part: entries[part.name].xxh3 == part.xxh3)
    replaces = present.job if present else None
    where = path, service_for(client), f"_{_suffix(path)}"
    return StoreFolder(request.folder, request.job, request.origin, replaces, *where)


def look(store: Store, folder: str) -> tuple[dict[str, Entry], Manifest | None]:
    """An output folder's leaves, as `layout.leaves` names them, and its manifest."""
    found = children(store, folder)
    if any(file.entry.is_folder for file in found.values()):
        below = store.find(folder, "deep", literal=True)
        found = {file.path[len(folder) + 1 :]: file for file in below if file.path != folder}
    folders = defaultdict[str, dict[str, bool]](dict)
    for path, file in found.items():
        folders[posixpath.dirname(path)][posixpath.basename(path)] = file.entry.is_folder

    def read(path: str) -> bytes | None:
        return read_file(store, found[path]) if path in found else None

    manifest = Manifest.decode(find_manifest("", read, folders.__getitem__) or b"")
    return {path: found[path.rstrip("/")].entry for path in leaves(folders.__getitem__)}, manifest


def children(store: Store, folder: str) -> dict[str, File]:
    found = store.find(folder, "children", literal=True)
    return {posixpath.basename(file.path): file for file in found if file.path != folder and not file.derived}


def read_file(store: Store, file: File) -> bytes:
    if file.entry.is_folder or not file.entry.size_bytes:
        return b""
    with store.open_file(file) as content:
        return content.read(min(file.entry.size_bytes, MAX_MANIFEST_BYTES))


def _suffix(staged: str) -> str:
    return xxh3_64_hexdigest(staged.encode())
