"""The requests that jobs make of any fsspec file system. Each is retried, and none is answered from a cache.

fsspec's `walk`, `glob`, `exists` and `isfile` take a failure for an absence, so they are not used.

An entry is what a listing or a look says of one file or folder. A conditional request takes an entry that was
seen earlier, and raises Conflict if the file has changed since. A commit relies on those, since nothing
behind a URL can be locked.
"""

import posixpath
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple, TypeVar

from fsspec.archive import AbstractArchiveFileSystem

from mapreduce.storage.inputs import is_skipped
from mapreduce.storage.layout import leaves, up_to_hidden
from mapreduce.storage.manifest import digest_of
from mapreduce.storage.retries import retry

REQUESTS_AT_ONCE = 16
CHUNK_BYTES = 1 << 20
EXACT_VERSIONS = ("ETag", "etag", "generation", "CRC")  # These details of a file change with its content.
TIMES = ("mtime", "Last-Modified")  # These may stay the same when the content changes.

T = TypeVar("T")
R = TypeVar("R")


class Conflict(Exception):
    """Says that an object is no longer as it was seen, so the request was not carried out."""


class ObjectInfo(NamedTuple):
    """A file or a folder behind a URL. `versions` has whatever tells one content of it from another."""

    path: str
    size_bytes: int | None  # None if only reading it can tell
    versions: dict[str, str]
    is_folder: bool = False

    @staticmethod
    def of(details: Mapping[str, Any]) -> "ObjectInfo":
        """Return the entry for the details that fsspec gives of a name."""
        versions = {key: str(details[key]) for key in (*EXACT_VERSIONS, *TIMES) if details.get(key)}
        # Google and Azure list the stored size of a compressed object, but their clients decompress it.
        azure = details.get("content_settings") or {}
        encoded = (details.get("contentEncoding") or azure.get("content_encoding")) in ("gzip", "deflate")
        is_folder = details["type"] == "directory"
        path = details["name"].rstrip("/") if is_folder else details["name"]
        return ObjectInfo(path, None if encoded else details.get("size"), versions, is_folder)

    @staticmethod
    def folder(path: str) -> "ObjectInfo":
        """Return the entry of a folder that is known only from the keys below it."""
        return ObjectInfo(path, size_bytes=0, versions={}, is_folder=True)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def version(self) -> str:
        """The most exact of its versions, or "" if it has none."""
        return next(iter(self.versions.values()), "").strip('"')


class SmallFile(NamedTuple):
    """A file's content, with an entry that is no newer than it and so is safe as a condition."""

    content: bytes
    entry: ObjectInfo


def same_version(then: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """Return whether two sets of versions agree in the kinds that both have.

    A listing and a look at one file may tell different things about it.
    """
    return all(then[key].strip('"') == now[key].strip('"') for key in then.keys() & now.keys())


class Objects:
    """Makes requests of one file system. Subclasses know what particular services do better, or worse."""

    def __init__(self, system: Any) -> None:
        self.system = system
        self.flat = bool(system.async_impl)  # An object store has neither folders nor renames.

    def location_of(self, path: str) -> str:
        """Return the one spelling of a path by which inputs and outputs are compared."""
        return str(self.system.unstrip_protocol(path)).removeprefix("file://")

    def each(self, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Make a request for each item, at once in an object store, and return the results in order.

        After a failure, requests that have not begun are not made.
        """
        with ThreadPoolExecutor(REQUESTS_AT_ONCE if self.flat else 1) as pool:
            return list(pool.map(request, items))

    def _retried(self, request: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """Make a request with fsspec's cache cleared, and again after a fault that may pass."""

        def afresh() -> T:
            self.system.invalidate_cache()
            return request(*args, **kwargs)

        return retry(afresh)

    def stat(self, path: str) -> ObjectInfo:
        """Return the entry of a file or folder. Raises FileNotFoundError if there is none."""
        return ObjectInfo.of(self._retried(self.system.info, path))

    def find(self, path: str) -> ObjectInfo | None:
        """Return the entry of a file or folder, or None if there is none."""
        try:
            return self.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def children(self, folder: str, prefix: str = "") -> list[ObjectInfo]:
        """Return a folder's entries, or none if there is no such folder.

        Those whose names lack the prefix may be left out.
        """
        try:
            listed = self._retried(self.system.ls, folder, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            if not self.flat and (entry := self.find(folder)) and entry.is_folder:
                raise  # FTP says the same of a folder that it may not list.
            return []
        # A link is listed with its own size, so what it leads to is looked up.
        return [
            ObjectInfo.of(details) if details["type"] in ("file", "directory") else self.stat(details["name"])
            for details in listed
            if details["name"].strip("/") != folder.strip("/")
        ]

    def descendants(self, folder: str) -> list[ObjectInfo] | None:
        """Return all the files below a folder, or None if that would take a listing for each subfolder."""
        return self._find_all(folder) if isinstance(self.system, AbstractArchiveFileSystem) else None

    def _find_all(self, folder: str) -> list[ObjectInfo]:
        return list(map(ObjectInfo.of, self._retried(self.system.find, folder, detail=True).values()))

    def leaves(self, top: str) -> dict[str, ObjectInfo]:
        """Return the entries of the files, hidden folders and empty folders below `top`, by relative path.

        An empty folder's path ends in `/`. A hidden folder stands for all that is in it.
        """
        found: dict[str, ObjectInfo] = {}

        def listed(folder: str) -> dict[str, bool]:
            own = {entry.name: entry for entry in self.children(f"{top}/{folder}".rstrip("/")) if entry.name}
            found.update({posixpath.join(folder, name): entry for name, entry in own.items()})
            return {name: entry.is_folder for name, entry in own.items()}

        names = listed("")
        has_subfolders = any(is_folder and not is_skipped(name) for name, is_folder in names.items())
        # One listing of all that lies below saves a request for each subfolder.
        if has_subfolders and (below := self.descendants(top)) is not None:
            return {up_to_hidden(entry.path[len(top) + 1 :]): entry for entry in below}
        paths = list(leaves(lambda folder: listed(folder) if folder else names))
        return {path: found[path.rstrip("/")] for path in paths}

    def read_whole(self, path: str) -> bytes:
        """Return a file's content, from one request."""
        return bytes(self._retried(self.system.cat_file, path))

    def get(self, path: str) -> SmallFile | None:
        """Return a small file, or None if there is none."""
        try:
            entry = self.stat(path)
            return SmallFile(b"" if entry.is_folder else self.read_whole(path), entry)
        except FileNotFoundError:
            return None

    def read_listed(self, entry: ObjectInfo) -> bytes | None:
        """Return the content of a small file that was listed, or None if it has gone since."""
        if entry.size_bytes == 0:  # Many markers are empty, and need no request.
            return b""
        found = self.get(entry.path)
        return found.content if found else None

    def download(self, path: str, file: BinaryIO) -> None:
        """Copy an object into a local file, and check that all of it came."""

        def download() -> None:
            file.seek(0)
            with self.system.open(path, "rb") as source:
                shutil.copyfileobj(source, file, CHUNK_BYTES)

        size_bytes = self.stat(path).size_bytes
        self._retried(download)
        if file.tell() != size_bytes:
            raise OSError(f"{path} gave {file.tell():,} bytes, and is listed with {size_bytes}")

    def xxh3(self, path: str) -> str:
        """Read a file, and return its checksum in the form that a Part has."""

        def digest() -> str:
            with self.system.open(path, "rb") as source:
                return digest_of(source)

        return self._retried(digest)

    def upload(self, file: BinaryIO, path: str) -> None:
        """Copy a local file, from its start, to an object."""

        def upload() -> None:
            file.seek(0)
            with self.system.open(path, "wb") as target:
                shutil.copyfileobj(file, target, CHUNK_BYTES)

        self._retried(upload)

    def create(self, path: str, content: bytes) -> None:
        """Write a small file unless it exists.

        Only reading it back tells whose file is there, since a retry may find the first try's own.
        """
        with suppress(FileExistsError):
            self._retried(self.system.pipe_file, path, content, mode="create")

    def remove(self, path: str) -> None:
        """Delete a file if it is there, whatever its version."""
        with suppress(FileNotFoundError):
            self._retried(self.system.rm_file, path)

    def make_folder(self, path: str) -> None:
        """Make a folder with its parents, where there are real folders."""
        if not self.flat:
            self._retried(self.system.makedirs, path, exist_ok=True)

    def remove_folder(self, path: str) -> None:
        """Remove a folder if it is empty, where there are real folders."""
        if not self.flat:
            with suppress(OSError):
                self.system.rmdir(path)

    # fsspec has no conditional requests, so the next three methods look at their target first. That does
    # not stop a request that is held up on its way.

    def delete(self, seen: ObjectInfo) -> None:
        """Delete a file if it is there. Raises Conflict unless it is as it was seen."""
        if now := self.find(seen.path):
            self._expect(seen, now)
            self.remove(seen.path)

    def delete_part(self, seen: ObjectInfo, tombstone: ObjectInfo) -> None:
        """Delete a part as `delete` does, in a way that cannot harm an equal part of a later job.

        `tombstone` is a small file with content of its own, which is deleted when the commit ends.
        """
        self.delete(seen)

    def place(self, source: ObjectInfo, target: str, seen: ObjectInfo | None) -> ObjectInfo:
        """Copy or move a file, and return the target's new entry.

        Raises Conflict unless the target is as it was `seen`, which is None if it must not exist.
        """
        self._expect(seen, self.find(target))
        try:
            self._transfer(source.path, target)
        except FileNotFoundError as error:
            raise Conflict(source.path) from error
        return self.stat(target)

    def _transfer(self, source: str, target: str) -> None:
        """Copy a file in an object store, and rename it anywhere else."""
        self._retried(self.system.cp_file if self.flat else self.system.mv, source, target)

    def _expect(self, seen: ObjectInfo | None, now: ObjectInfo | None) -> None:
        """Raise Conflict unless a file is now as it was seen. None stands for no file."""
        is_as_seen = same_version(seen.versions, now.versions) if seen and now else seen is now
        if not is_as_seen:
            raise Conflict(f"{seen} has become {now}")

    def uploads(self, folder: str) -> list[tuple[str, Callable[[], None]]]:
        """Return the path of each unfinished upload below a folder, with a function that aborts it.

        Such an upload is charged for until it is aborted.
        """
        return []

    def probe(self, folder: str, *, must_delete: bool) -> None:
        """Try the requests that a commit makes, on small files in this folder. Raise OSError if one fails.

        A delete may be denied unless `must_delete`, since a first output can be committed without deletes.
        It then leaves its staged files behind.
        """
        path = f"{folder}/probe"
        self.create(path, b"first")
        for entry in self._probe_writes(self.stat(path)):
            with needed_for_the_commit("a delete"):
                try:
                    self.delete(entry)
                except PermissionError:
                    if must_delete:
                        raise

    def _probe_writes(self, source: ObjectInfo) -> list[ObjectInfo]:
        """Try the writes that a commit makes, and return the files that are there afterwards."""
        return [source]


@contextmanager
def needed_for_the_commit(request: str) -> Iterator[None]:
    """Turn the failure of a trial request into an error which says that the commit needs it."""
    try:
        yield
    except (OSError, Conflict) as error:
        raise OSError(f"the commit would need {request}, and the server refuses one: {error}") from error
