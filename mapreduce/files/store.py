"""store:// paths, and the derived files that tasks publish beside them."""

import os
import posixpath
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, cast

from xxhash import xxh3_64_hexdigest

from framework.errors import BlockLost, ClusterError, TaskError
from framework.executor.context import TaskContext
from framework.store.client import UNSIZED, Store
from framework.store.messages import (
    SERVICE,
    Abandon,
    Absent,
    Change,
    Edit,
    Entry,
    Holder,
    Link,
    StoreError,
    Written,
)
from framework.store.names import FOLDER, has_wildcard, normal, parts_of
from framework.store.relay import RelayLink, pass_on
from framework.store.upload import Upload, new_id, publish
from framework.token import Token
from framework.tracker.events import CLIENT
from mapreduce.errors import JobFailed, NoMatch
from mapreduce.files.inputs import InputFile, Listing, is_hidden_match, is_skipped
from mapreduce.files.output import (
    MANIFEST,
    Commit,
    Committed,
    Manifest,
    Output,
    Part,
    Request,
    check_replaceable,
)

if TYPE_CHECKING:
    from mapreduce.engines import Engine
    from mapreduce.engines.cluster import ClusterEngine
    from mapreduce.planning.draft import Draft

SCHEME = "store://"
CLIENT_SERVICE = "client's store"  # for tasks that do not run on the cluster that has the store
MAX_MANIFEST_BYTES = 64 << 20

_links: dict[str, Link] = {}  # of the jobs that this process has submitted


@dataclass(frozen=True, slots=True)
class Stamp:
    """Its repr is the content's alone, so that a cached result outlasts repairs and restarts."""

    xxh3: str
    entry: Entry = field(repr=False)
    holders: tuple[Holder, ...] = field(repr=False)
    service: str = field(repr=False)


def _url(path: str) -> str:
    return SCHEME + path.lstrip("/")


def _service(draft: "Draft") -> str:
    return SERVICE if draft.engine.outlives_client else CLIENT_SERVICE


@contextmanager
def _on_client(draft: "Draft") -> Iterator[Store]:
    """The store of the job's cluster, or else of this home."""
    from framework.store.connect import open_link

    if draft.job not in _links:
        link = _links[draft.job] = open_link(_token(draft.engine))
        draft.services[CLIENT_SERVICE] = partial(pass_on, link.ask)
        draft.cleanup.callback(lambda: _links.pop(draft.job).close())
    try:
        yield Store(_links[draft.job])
    except ClusterError as error:
        raise JobFailed(str(error)) from None


def _token(engine: "Engine") -> str | None:
    if not engine.outlives_client:
        return None
    cluster = cast("ClusterEngine", engine)
    keepers = (cluster.cluster.master, *cluster.cluster.backups)
    return Token(cluster.client.token.secret, tuple(node.address for node in keepers)).text()


@contextmanager
def _in_task(service: str, task: TaskContext) -> Iterator[Store]:
    link, here = RelayLink(partial(task.call, service)), task.site.address if service == SERVICE else ""
    store = Store(link, here, _failing_the_job)
    try:
        with _failing_the_job():
            yield store
    finally:
        if store.remote_bytes:
            task.stats["store_bytes_fetched"] += store.remote_bytes


@contextmanager
def _failing_the_job() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        reason = str(error)[0].lower() + str(error)[1:]
        if isinstance(error, Absent):  # the task is tried again, as when its client is out of reach
            raise BlockLost(reason.removesuffix("."), (CLIENT,)) from None
        raise TaskError(f"Job failed: {reason}") from None


def list_files(pattern: str, draft: "Draft") -> Listing:
    path, listing, service = "/" + pattern.removeprefix(SCHEME).lstrip("/"), Listing(), _service(draft)
    with _on_client(draft) as store:
        if not (files := store.find(path, "deep")):
            problem = "nothing matches it" if has_wildcard(path) else "there is no such file or folder"
            raise NoMatch(f"Cannot read the input {pattern}: {problem} in the store.")
        for folder in {
            posixpath.dirname(f.path) for f in files if posixpath.basename(f.path).startswith("part-")
        }:
            _refuse_mixture(store, folder)
    named = parts_of(path)
    for file in files:
        parts, matched = parts_of(file.path), file.path[: file.top].count("/")
        hidden = [is_hidden_match([part], named) for part in parts[:matched]]
        hidden += map(is_skipped, parts[matched:])
        if any(hidden):
            listing.skipped += hidden.index(True) == len(parts) - 1
            continue
        if len(parts) == matched:
            listing.roots.append(_url(file.path))
        if not file.entry.is_folder:
            stamp = Stamp(
                file.entry.xxh3, file.entry, tuple(map(store.holders.__getitem__, file.holders)), service
            )
            listing.files.append(
                InputFile(_url(file.path), _url(file.path), file.entry.size_bytes, stamp, file.holders)
            )
    return listing


def _refuse_mixture(store: Store, folder: str) -> None:
    """Names merge one by one, so jobs that committed on either side of a split can both leave parts."""
    entries, manifest = _look(store, folder)
    listed = {part.name for part in manifest.parts} if manifest else entries.keys()
    if stray := sorted(name for name in entries if name.startswith("part-") and name not in listed):
        raise JobFailed(
            f"Cannot read {_url(folder)}: {stray[0]} is not part of the output that its {MANIFEST} lists. "
            f"Remove that file, or remove {MANIFEST} to read all that is there."
        )


@contextmanager
def open_file(file: InputFile, task: TaskContext) -> Iterator[BinaryIO]:
    with (
        _in_task(file.stamp.service, task) as store,
        store.open(file.name, file.stamp.entry, file.stamp.holders) as stream,
    ):
        yield stream


@dataclass(frozen=True)
class Derived:
    """Lets tasks leave files in the store for people to look at. They are kept while there is room."""

    service: str

    @staticmethod
    def of(draft: "Draft") -> "Derived":
        with _on_client(draft):
            return Derived(_service(draft))

    def publish(
        self, task: TaskContext, beside: InputFile | None, folder: str, files: Mapping[str, Path | bytes]
    ) -> list[str]:
        """In `folder` under INPUT.d, or with no input under /reduce. Returns the names that were not kept."""
        if beside and not isinstance(beside.stamp, Stamp):
            return []
        with suppress(TaskError, BlockLost, OSError), _in_task(self.service, task) as store:
            return publish(store, beside.stamp.entry.blob if beside else "", folder, files)
        return list(files)


@dataclass(frozen=True)
class StoreFolder(Output):
    """Staged files are blobs with no name. One change in the journal, with the job's id, names them all."""

    path: str
    service: str

    @contextmanager
    def create(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        with _in_task(self.service, task) as store:
            upload = Upload(store, self.job)
            writer = upload.create(_suffix(staged))
            yield cast(BinaryIO, writer)
            writer.finish()
            store.tell_master(Written(writer.blob, upload.settle()[writer.blob]))

    @contextmanager
    def open(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        with _in_task(self.service, task) as store:
            try:
                with store.open(
                    f"a staged file of {self.name}", Entry(self._blob(staged), UNSIZED)
                ) as stream:
                    yield stream
            except (TaskError, BlockLost):
                if manifest := self._committed(store):
                    raise Committed(manifest) from None
                raise

    def remove(self, staged: str, task: TaskContext) -> None:
        with _in_task(self.service, task) as store:
            store.tell_master(Change(new_id(), discard=(self._blob(staged),)))

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        with _in_task(self.service, task) as store:
            try:
                self._swap(commit, store)
            except StoreError:
                if not self._committed(store):
                    self.check_turn(_look(store, self.path)[1])
                    raise
            return self._committed(store) or commit.manifest

    def _swap(self, commit: Commit, store: Store) -> None:
        entries, present = _look(store, self.path)
        if present and present.job == self.job:
            return
        self.check_turn(present)
        obsolete = [MANIFEST, *(part.name for part in present.parts)] if present else []
        new = {
            part.name: Entry(self._blob(staged), part.size_bytes, part.xxh3, time.time())
            for part, staged in zip(commit.manifest.parts, commit.staged, strict=True)
        }
        upload = Upload(store, self.job)
        writer = upload.create(new_id())
        writer.write(commit.manifest.encode())
        new[MANIFEST] = writer.finish()
        holders = upload.settle()
        if foreign := (new.keys() & entries.keys()) - set(obsolete):
            raise TaskError(f"Job failed: {min(foreign)} has appeared in {self.name}, and no job wrote it.")
        edits = []
        for name in sorted({*obsolete, *new}):
            expected, entry = entries.get(name, FOLDER).blob, new.get(name)
            edits.append(
                Edit(f"{self.path}/{name}", entry, expected, holders.get((entry or FOLDER).blob, ()))
            )
        store.tell_master(Change(self.job, tuple(edits)))

    def abandon(self) -> Manifest | None:
        from framework.store.connect import open_link

        with suppress(ClusterError), ExitStack() as cleanup:
            link = _links.get(self.job) or cleanup.enter_context(
                closing(open_link(os.environ.get("MAPREDUCE_TOKEN")))
            )
            Store(link).tell_master(Abandon(self.job))
            return self._committed(Store(link))
        return None

    def path_of(self, part: Part) -> str:
        return _url(f"{self.path}/{part.name}")

    def _blob(self, staged: str) -> str:
        return f"{self.job}-{_suffix(staged)}"

    def _committed(self, store: Store) -> Manifest | None:
        present = _look(store, self.path)[1]
        return present if present and present.job == self.job else None


def open_output(request: Request, draft: "Draft") -> Output:
    refusal = f"Cannot write to {request.folder}:"
    with _on_client(draft) as store:
        path = normal(request.folder.removeprefix(SCHEME))
        if path == "/":
            raise JobFailed(f"{refusal} that is the whole store. Name a folder for the output alone.")
        for root in request.inputs:
            if f"{_url(path)}/".startswith(root.removesuffix("/") + "/") or root.startswith(f"{_url(path)}/"):
                raise JobFailed(f"{refusal} it overlaps the input, {root}. Choose a folder outside it.")
        for folder in map(str, (path, *PurePosixPath(path).parents)):
            if not (store.entry(folder) or FOLDER).is_folder:
                raise JobFailed(f"{refusal} {_url(folder)} is a file, and the output is a folder.")
        entries, present = _look(store, path)
    check_replaceable(request, entries, present, lambda part: entries[part.name].xxh3 == part.xxh3)
    replaces = present.job if present else None
    return StoreFolder(request.folder, request.job, request.origin, replaces, path, _service(draft))


def _look(store: Store, folder: str) -> tuple[dict[str, Entry], Manifest | None]:
    """What an output folder holds."""
    found = store.find(folder, "children", literal=True)
    files = {
        posixpath.basename(file.path): file for file in found if file.path != folder and not file.derived
    }
    manifest = None
    if MANIFEST in files and not files[MANIFEST].entry.is_folder:
        with store.open_file(files[MANIFEST]) as content:
            manifest = Manifest.decode(
                content.read(min(files[MANIFEST].entry.size_bytes, MAX_MANIFEST_BYTES))
            )
    return {name: file.entry for name, file in files.items()}, manifest


def _suffix(staged: str) -> str:
    return xxh3_64_hexdigest(staged.encode())
