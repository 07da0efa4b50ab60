"""An output folder in the store.

The commit is one change in the journal, so no reader sees half of it. The change has an id of its own, so
it is made at most once and never after the job is abandoned. Each of its edits names the blob that it
expects to replace, so one that arrives after a later job's is refused.

A **change** is a list of **edits**, each to one path, which the master makes all together or not at all. A
job's **claim** on a folder is its checked right to write there. **Markers** are the files that hold no data,
such as `_SUCCESS`.
"""

import posixpath
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import BinaryIO, NamedTuple, cast

from xxhash import xxh3_64_hexdigest

from framework.errors import BlockLost, ClusterError, TaskError
from framework.executor.context import TaskContext
from framework.protocol.store_messages import Abandon, Change, Edit, Entry, StoreError, Written
from framework.roles.metadata.names import FOLDER, normal
from framework.store.client import UNSIZED, Store
from framework.store.upload import Upload, new_id
from mapreduce.errors import JobFailed
from mapreduce.storage.client import StorageClient
from mapreduce.storage.commits import Commit, Forecast
from mapreduce.storage.contents import Contents
from mapreduce.storage.layout import leaves, stale_folders
from mapreduce.storage.manifest import MANIFEST, Manifest, Part
from mapreduce.storage.output import Committed, Outcome, Output, OutputRequest
from mapreduce.storage.partitions import partition_holding
from mapreduce.storage.replacing import changes_for, forecast_for
from mapreduce.storage.store.access import in_task, on_any_client, on_client, path_in, service_for, url_of
from mapreduce.storage.store.tree import children, read_file


class Look(NamedTuple):
    """What an output folder holds, and the store's entry for each file, hidden folder and empty folder."""

    contents: Contents
    entries: dict[str, Entry]


@dataclass(frozen=True)
class StoreFolder(Output):
    """A job's claim on an output folder in the store.

    Staged files are blobs with no name, until the commit names them all.
    """

    tag = "store"

    path: str
    service: str
    suffix: str = ""  # It tells this change from those of the job's other folders. Release 0.1.0 had none.

    @property
    def change(self) -> str:
        """The id of the change that commits it, with which the names of its staged blobs begin."""
        return self.job + self.suffix

    @contextmanager
    def create(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        """Open a new staged file, and once it is written tell the master which workers hold its blob."""
        with in_task(self.service, task) as store:
            upload = Upload(store, self.change)
            writer = upload.create(_suffix(staged))
            yield cast(BinaryIO, writer)
            writer.finish()
            store.tell_master(Written(writer.blob, upload.settle()[writer.blob]))

    @contextmanager
    def open(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        """Read a staged file. If that fails and the job's output is in place, raise Committed."""
        with in_task(self.service, task) as store:
            try:
                entry = Entry(self._blob(staged), UNSIZED)
                with store.open(f"a staged file of {self.name}", entry) as stream:
                    yield stream
            except (TaskError, BlockLost):
                if manifest := look(store, self.path).contents.output_of(self.job):
                    raise Committed(manifest) from None
                raise

    def remove(self, staged: str, task: TaskContext) -> None:
        with in_task(self.service, task) as store:
            store.tell_master(Change(new_id(), discard=(self._blob(staged),)))

    def forecast(self, commit: Commit, task: TaskContext) -> Forecast:
        """Make the checks of a commit and change nothing."""
        with in_task(self.service, task) as store, self.refusing():
            contents, _ = look(store, self.path)
            self._check_not_committed(commit, contents)
            return forecast_for(commit, self.permit, contents)

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        """Put the staged parts in place, and return the manifest there, which may be another attempt's."""
        with in_task(self.service, task) as store:
            try:
                self.swap(commit, store)
            except StoreError:
                # This raises a clearer error if this job, or another, has committed meanwhile.
                self.explain_lost_claim(look(store, self.path).contents)
                raise
            # If another attempt's change came first, the store has taken this one for a copy of it.
            contents, entries = look(store, self.path)
            if {entry.blob for entry in entries.values()}.issuperset(map(self._blob, commit.staged)):
                return commit.manifest
            return contents.output_of(self.job) or commit.manifest

    def commit_on_client(self, commit: Commit, client: StorageClient) -> None:
        """Make a commit that has no parts, and so needs no task."""
        with on_client(client) as store:
            self.swap(commit, store)

    def _check_not_committed(self, commit: Commit, contents: Contents) -> None:
        """Raise Committed if the job's output is there, reading only the partitions that it writes."""
        present = contents.manifests(set(map(partition_holding, commit.paths())))
        if any(manifest.job == self.job for manifest in present.values()):
            self.explain_lost_claim(contents)

    def swap(self, commit: Commit, store: Store) -> None:
        """Decide the commit from a new listing, write its markers, and send it as one change."""
        contents, entries = look(store, self.path)
        self._check_not_committed(commit, contents)
        with self.refusing():
            changes = changes_for(commit, self.permit, contents)
        new = {
            part.name: Entry(self._blob(staged), part.size_bytes, part.xxh3, time.time())
            for part, staged in zip(commit.manifest.parts, commit.staged, strict=True)
        }
        upload, markers = Upload(store, self.change), changes.all_markers(commit)
        for name, content in markers.items():
            writer = upload.create(new_id())
            writer.write(content)
            new[name] = writer.finish()
        holders = upload.settle()

        # Jobs that were each checked against a table's partitions can all write its markers, so the edits of
        # the markers at its top expect no particular blob.
        joins_others = self.permit.overwrite == "partitions" and any(contents.data)

        def edit(name: str, entry: Entry | None) -> Edit:
            is_shared = joins_others and name in markers and "/" not in name
            expected = None if is_shared else entries.get(name, FOLDER).blob
            its_holders = holders.get(entry.blob, ()) if entry else ()
            return Edit(f"{self.path}/{name}", entry, expected, its_holders)

        # Removals come first, since a name may change from a file's to a folder's, or back.
        removed = sorted((entries.keys() & set(changes.obsolete)) - new.keys())
        staying = [*new, *(entries.keys() - set(removed))]
        edits = [edit(name, None) for name in (*removed, *stale_folders(removed, staying))]
        edits += (edit(name, entry) for name, entry in sorted(new.items()))
        store.tell_master(Change(self.change, tuple(edits)))

    def abandon(self, store_token: str | None = None) -> Outcome:
        """Have the master refuse this job's change from here on, and say whether it was made already."""
        try:
            with on_any_client(self.job, store_token) as store:
                store.tell_master(Abandon(self.change))
                return self.outcome(look(store, self.path).contents)
        except ClusterError as error:
            return self.unknown(str(error))

    def path_of(self, part: Part) -> str:
        return url_of(f"{self.path}/{part.name}")

    def _blob(self, staged: str) -> str:
        """Return the blob that holds a staged file."""
        return f"{self.change}-{_suffix(staged)}"


def open_output(request: OutputRequest, client: StorageClient) -> StoreFolder:
    """Check an output folder in the store. Nothing is written there until the commit."""
    refusal = f"Cannot write to {request.folder}:"
    with on_client(client) as store:
        path = normal(path_in(request.folder))
        if path == "/":
            raise JobFailed(f"{refusal} that is the whole store. Name a folder for the output alone.")
        request.check_apart(url_of(path))
        for folder in map(str, (path, *PurePosixPath(path).parents)):
            entry = store.entry(folder)
            if entry and not entry.is_folder:
                raise JobFailed(f"{refusal} {url_of(folder)} is a file, and the output is a folder.")
        permit = request.permit(look(store, path).contents)
    return StoreFolder(
        name=request.folder,
        job=request.job,
        origin=request.origin,
        permit=permit,
        path=path,
        service=service_for(client),
        suffix=f"_{_suffix(path)}",
    )


def table_at(folder: str, client: StorageClient) -> Contents | None:
    """Return what a folder holds, or None unless it has a `_SUCCESS`."""
    with on_client(client) as store:
        path = normal(path_in(folder))
        if path == "/" or not store.entry(f"{path}/{MANIFEST}"):
            return None
        return look(store, path).contents


def look(store: Store, folder: str) -> Look:
    """List an output folder, at any depth."""
    found = children(store, folder)
    if any(file.entry.is_folder for file in found.values()):
        below = store.find(folder, "deep", literal=True)
        found = {file.path[len(folder) + 1 :]: file for file in below if file.path != folder}
    folders = defaultdict[str, dict[str, bool]](dict)  # whether each name in each folder is a folder
    for path, file in found.items():
        folders[posixpath.dirname(path)][posixpath.basename(path)] = file.entry.is_folder
    entries = {path: found[path.rstrip("/")].entry for path in leaves(folders.__getitem__)}
    contents = Contents(
        entries,
        read=lambda path: read_file(store, found[path]),
        is_unchanged=lambda path, part: entries[path].xxh3 == part.xxh3,
    )
    return Look(contents, entries)


def _suffix(staged: str) -> str:
    """Return hexadecimal digits that stand for a name, since a blob's name can hold no other text."""
    return xxh3_64_hexdigest(staged.encode())
