"""The requests that jobs make of a file system behind a URL, through fsspec.

Three rules hold for all of them:

- A request is retried after a fault that may pass, and is never answered from fsspec's cache.
- A failure is never taken for an absence. So fsspec's `walk`, `glob`, `exists` and `isfile` are not used.
- Nothing behind a URL can be locked, so a commit changes files only by **conditional** requests. Such a
  request takes a file's entry as it was `seen` earlier, and raises Conflict if the file has changed since.

An **entry** is an `ObjectInfo`: what a listing or `stat` says of one file or folder.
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
# The details of a file by which a change is noticed. Each service gives some of them, under its own names.
EXACT_VERSIONS = ("ETag", "etag", "generation", "CRC", "blob_id")  # These change with the content.
TIMES = ("mtime", "Last-Modified")  # These may stay the same when the content changes.

T = TypeVar("T")
R = TypeVar("R")


class Conflict(Exception):
    """Says that an object is no longer as it was seen, so the request was not carried out."""


class ObjectInfo(NamedTuple):
    """The entry of a file or a folder behind a URL."""

    path: str
    size_bytes: int | None  # None if only reading it can tell
    versions: dict[str, str]  # those of EXACT_VERSIONS and TIMES that the service gave, in that order
    is_folder: bool = False

    @staticmethod
    def of(details: Mapping[str, Any]) -> "ObjectInfo":
        """Return the entry for the details that fsspec gives of a name."""
        versions = {key: str(details[key]) for key in (*EXACT_VERSIONS, *TIMES) if details.get(key)}
        size_bytes = None if _is_decompressed_when_read(details) else details.get("size")
        is_folder = details["type"] == "directory"
        path = details["name"].rstrip("/") if is_folder else details["name"]
        return ObjectInfo(path, size_bytes, versions, is_folder)

    @staticmethod
    def folder(path: str) -> "ObjectInfo":
        """Return the entry of a folder that is known only from the files below it."""
        return ObjectInfo(path, size_bytes=0, versions={}, is_folder=True)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def version(self) -> str:
        """The most exact of its versions, or "" if it has none."""
        return next(iter(self.versions.values()), "").strip('"')


def _is_decompressed_when_read(details: Mapping[str, Any]) -> bool:
    """Return whether Google's or Azure's client will give more bytes than the size that is listed."""
    of_google = details.get("contentEncoding")
    of_azure = (details.get("content_settings") or {}).get("content_encoding")
    return (of_google or of_azure) in ("gzip", "deflate")


class SmallFile(NamedTuple):
    """A file's content, with its entry.

    The entry is never newer than the content, so a request that is conditional on it cannot replace content
    that was not read.
    """

    content: bytes
    entry: ObjectInfo


def same_version(then: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """Return whether the `versions` of two entries show no change.

    Only the details that both have are compared, since a listing and `stat` may give different ones.
    """
    return all(then[key].strip('"') == now[key].strip('"') for key in then.keys() & now.keys())


def _check_unchanged(seen: ObjectInfo | None, now: ObjectInfo | None) -> None:
    """Raise Conflict unless a file is now as it was seen. None stands for no file."""
    if seen is None and now is None:
        return
    if seen is None or now is None or not same_version(seen.versions, now.versions):
        raise Conflict(f"{seen} has become {now}")


class Objects:
    """Makes requests of one file system. A subclass overrides those that its service does differently."""

    def __init__(self, system: Any) -> None:
        self.system = system  # fsspec's
        # A flat system is an object store, such as S3, which has neither real folders nor renames. Those are
        # the ones for which fsspec has an asynchronous client.
        self.flat = bool(system.async_impl)

    def location_of(self, path: str) -> str:
        """Return the one spelling of a path by which inputs and outputs are compared."""
        return str(self.system.unstrip_protocol(path)).removeprefix("file://")

    def holds_buckets(self, folder: str) -> bool:
        """Return whether a folder is above the buckets, so that its entries have different owners."""
        return self.flat and not folder

    def each(self, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Make a request for each item, and return the results in order.

        An object store gets several at once. After a failure, requests that have not begun are not made.
        """
        with ThreadPoolExecutor(REQUESTS_AT_ONCE if self.flat else 1) as pool:
            return list(pool.map(request, items))

    def _retried(self, request: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """Make a request with fsspec's cache cleared, and again after a fault that may pass."""

        def afresh() -> T:
            self.system.invalidate_cache()
            return request(*args, **kwargs)

        return retry(afresh)

    # Listing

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

        `prefix` is a hint: a subclass may leave out the entries whose names do not begin with it.
        """
        try:
            listed = self._retried(self.system.ls, folder, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            if not self.flat and (entry := self.find(folder)) and entry.is_folder:
                raise  # FTP says the same of a folder that it may not list.
            return []
        return [
            self._entry_of_listed(details)
            for details in listed
            if details["name"].strip("/") != folder.strip("/")  # Some systems list the folder itself.
        ]

    def _entry_of_listed(self, details: Mapping[str, Any]) -> ObjectInfo:
        """Return the entry for one name of a listing. For a link, it is the entry of the link's target."""
        if details["type"] in ("file", "directory"):
            return ObjectInfo.of(details)
        return self.stat(details["name"])

    def descendants(self, folder: str) -> list[ObjectInfo] | None:
        """Return all the files below a folder, or None if that would take a listing for each subfolder."""
        if isinstance(self.system, AbstractArchiveFileSystem):  # An archive has one index of all its files.
            return self._find_all(folder)
        return None

    def _find_all(self, folder: str) -> list[ObjectInfo]:
        """Return all the files below a folder, by fsspec's own recursive listing."""
        details_by_path = self._retried(self.system.find, folder, detail=True)
        return [ObjectInfo.of(details) for details in details_by_path.values()]

    def leaves(self, top: str) -> dict[str, ObjectInfo]:
        """Return the entries of the files, hidden folders and empty folders below `top`, by relative path.

        An empty folder's path ends in `/`. A hidden folder, such as `_temporary`, stands for all that it has.
        """
        at_top = self._children_by_name(top)
        has_subfolders = any(entry.is_folder and not is_skipped(name) for name, entry in at_top.items())
        # One listing of all that lies below saves a request for each subfolder.
        if has_subfolders and (files := self.descendants(top)) is not None:
            return {up_to_hidden(file.path[len(top) + 1 :]): file for file in files}
        return self._leaves_folder_by_folder(top, at_top)

    def _leaves_folder_by_folder(self, top: str, at_top: dict[str, ObjectInfo]) -> dict[str, ObjectInfo]:
        """Do as `leaves` does, with a listing for each subfolder. `at_top` is the listing of `top` itself."""
        entries: dict[str, ObjectInfo] = {}  # all that have been listed, by relative path

        def list_folder(folder: str) -> dict[str, bool]:
            """Note a folder's entries, and return whether each of its names is a folder."""
            children = self._children_by_name(f"{top}/{folder}") if folder else at_top
            for name, entry in children.items():
                entries[posixpath.join(folder, name)] = entry
            return {name: entry.is_folder for name, entry in children.items()}

        paths = list(leaves(list_folder))
        return {path: entries[path.rstrip("/")] for path in paths}

    def _children_by_name(self, folder: str) -> dict[str, ObjectInfo]:
        # An object store may hold an empty object with no name, which only marks its folder.
        return {entry.name: entry for entry in self.children(folder.rstrip("/")) if entry.name}

    # Reading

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

        def copy_from_start() -> None:
            file.seek(0)
            with self.system.open(path, "rb") as source:
                shutil.copyfileobj(source, file, CHUNK_BYTES)

        size_bytes = self.stat(path).size_bytes
        self._retried(copy_from_start)
        if file.tell() != size_bytes:
            raise OSError(f"{path} gave {file.tell():,} bytes, and is listed with {size_bytes}")

    def xxh3(self, path: str) -> str:
        """Read a file, and return its checksum in the form that a Part has."""

        def digest() -> str:
            with self.system.open(path, "rb") as source:
                return digest_of(source)

        return self._retried(digest)

    # Writing and deleting, whatever is there

    def upload(self, file: BinaryIO, path: str) -> None:
        """Copy a local file, from its start, to an object."""

        def copy_from_start() -> None:
            file.seek(0)
            with self.system.open(path, "wb") as target:
                shutil.copyfileobj(file, target, CHUNK_BYTES)

        self._retried(copy_from_start)

    def create(self, path: str, content: bytes) -> None:
        """Write a small file unless it exists.

        It does not say whether it wrote, since a retry may find the file that its own first try made. A
        caller that needs to know reads the file back.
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

    # Conditional requests. fsspec has none, so these look at their target and then act, and miss a change
    # that comes between the two. `S3Objects` has the server check the condition instead.

    def delete(self, seen: ObjectInfo) -> None:
        """Delete a file if it is there. Raises Conflict unless it is as it was seen."""
        if now := self.find(seen.path):
            _check_unchanged(seen, now)
            self.remove(seen.path)

    def delete_part(self, seen: ObjectInfo, tombstone: ObjectInfo) -> None:
        """Delete a part of an earlier output. Raises Conflict unless it is as it was seen.

        `tombstone` is only for S3, where a later job's part with equal content has an equal version, so that
        a delayed request could delete that. It is a small file whose content is this commit's own.
        """
        self.delete(seen)

    def place(self, source: ObjectInfo, target: str, seen: ObjectInfo | None) -> ObjectInfo:
        """Copy or move a file, and return the target's new entry.

        Raises Conflict unless the target is as it was `seen`, which is None if it must not exist.
        """
        _check_unchanged(seen, self.find(target))
        try:
            self._transfer(source.path, target)
        except FileNotFoundError as error:
            raise Conflict(source.path) from error
        return self.stat(target)

    def _transfer(self, source: str, target: str) -> None:
        """Copy a file in an object store, and rename it anywhere else."""
        self._retried(self.system.cp_file if self.flat else self.system.mv, source, target)

    # Before and after a job

    def probe(self, folder: str, *, must_delete: bool) -> None:
        """Try the requests that a commit makes, on small files in this folder. Raise OSError if one fails.

        Unless `must_delete`, the server may deny deletes. A folder's first output can be committed without
        them, and only leaves its staged files behind.
        """
        path = f"{folder}/probe"
        self.create(path, b"first")
        written = self._probe_writes(self.stat(path))
        tolerated = () if must_delete else (PermissionError,)
        for entry in written:
            with needed_for_the_commit("a delete"), suppress(*tolerated):
                self.delete(entry)

    def _probe_writes(self, source: ObjectInfo) -> list[ObjectInfo]:
        """Try any further kinds of write that this service's commit needs, with `source` as the file to copy.

        Return the files that are there afterwards.
        """
        return [source]

    def uploads(self, folder: str) -> list[tuple[str, Callable[[], None]]]:
        """Return the path of each unfinished upload below a folder, with a function that aborts it.

        Only S3 has any. It charges for one until it is aborted.
        """
        return []


@contextmanager
def needed_for_the_commit(request: str) -> Iterator[None]:
    """Turn the failure of a trial request into an error which says that the commit needs it."""
    try:
        yield
    except (OSError, Conflict) as error:
        raise OSError(f"the commit would need {request}, and the server refuses one: {error}") from error
