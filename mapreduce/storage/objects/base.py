"""Any file system. Every request is retried, and nothing is answered from a cache.

fsspec's `walk`, `glob`, `exists` and `isfile` take a failure for an absence, so they are not used.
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
EXACT_VERSIONS = ("ETag", "etag", "generation", "CRC")
TIMES = ("mtime", "Last-Modified")  # which may stay the same when the content changes

T = TypeVar("T")
R = TypeVar("R")


class Conflict(Exception):
    """An object is no longer as it was seen, so the request was not carried out."""


class ObjectInfo(NamedTuple):
    path: str
    size_bytes: int | None  # None if only reading it can tell
    versions: dict[str, str]
    is_folder: bool = False

    @staticmethod
    def of(details: Mapping[str, Any]) -> "ObjectInfo":
        versions = {key: str(details[key]) for key in (*EXACT_VERSIONS, *TIMES) if details.get(key)}
        # Google and Azure list the stored size of such an object, and their clients decode it.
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
        return next(iter(self.versions.values()), "").strip('"')


def same_version(then: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """A listing and a look at one file may tell different things about it."""
    return all(then[key].strip('"') == now[key].strip('"') for key in then.keys() & now.keys())


class Objects:
    def __init__(self, system: Any) -> None:
        self.system = system
        self.flat = bool(system.async_impl)  # an object store, with neither folders nor renames

    def location_of(self, path: str) -> str:
        """Return the one spelling of a path by which inputs and outputs are compared."""
        return str(self.system.unstrip_protocol(path)).removeprefix("file://")

    def each(self, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """After a failure, requests that have not begun are not made."""
        with ThreadPoolExecutor(REQUESTS_AT_ONCE if self.flat else 1) as pool:
            return list(pool.map(request, items))

    def _call(self, request: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        def afresh() -> T:
            self.system.invalidate_cache()
            return request(*args, **kwargs)

        return retry(afresh)

    def stat(self, path: str) -> ObjectInfo:
        return ObjectInfo.of(self._call(self.system.info, path))

    def find(self, path: str) -> ObjectInfo | None:
        try:
            return self.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def children(self, folder: str, prefix: str = "") -> list[ObjectInfo]:
        """Empty if there is no such folder. Those whose names lack the prefix may be left out."""
        try:
            listed = self._call(self.system.ls, folder, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            if not self.flat and (entry := self.find(folder)) and entry.is_folder:
                raise  # FTP says the same of a folder that it may not list
            return []
        # A link is listed with its own size.
        return [
            ObjectInfo.of(details) if details["type"] in ("file", "directory") else self.stat(details["name"])
            for details in listed
            if details["name"].strip("/") != folder.strip("/")
        ]

    def descendants(self, folder: str) -> list[ObjectInfo] | None:
        """All files below a folder, if they can be had without a listing for each subfolder."""
        return self._find_all(folder) if isinstance(self.system, AbstractArchiveFileSystem) else None

    def _find_all(self, folder: str) -> list[ObjectInfo]:
        return list(map(ObjectInfo.of, self._call(self.system.find, folder, detail=True).values()))

    def leaves(self, top: str) -> dict[str, ObjectInfo]:
        """Return what lies below a folder, as `layout.leaves` names it."""
        found: dict[str, ObjectInfo] = {}

        def listed(folder: str) -> dict[str, bool]:
            own = {entry.name: entry for entry in self.children(f"{top}/{folder}".rstrip("/")) if entry.name}
            found.update({posixpath.join(folder, name): entry for name, entry in own.items()})
            return {name: entry.is_folder for name, entry in own.items()}

        names = listed("")
        has_subfolders = any(is_folder and not is_skipped(name) for name, is_folder in names.items())
        if has_subfolders and (below := self.descendants(top)) is not None:
            return {up_to_hidden(entry.path[len(top) + 1 :]): entry for entry in below}
        paths = list(leaves(lambda folder: listed(folder) if folder else names))
        return {path: found[path.rstrip("/")] for path in paths}

    def read_whole(self, path: str) -> bytes:
        """Return a file's content, from one request."""
        return bytes(self._call(self.system.cat_file, path))

    def get(self, path: str) -> tuple[bytes, ObjectInfo] | None:
        """A small file. The entry is no newer than the content, so it is safe as a condition."""
        try:
            entry = self.stat(path)
            return (b"" if entry.is_folder else self.read_whole(path)), entry
        except FileNotFoundError:
            return None

    def read_listed(self, entry: ObjectInfo) -> bytes | None:
        """Return the content of a small file that was listed, or None if it has gone since."""
        if entry.size_bytes == 0:  # Many markers are empty, and need no request.
            return b""
        found = self.get(entry.path)
        return found[0] if found else None

    def download(self, path: str, file: BinaryIO) -> None:
        def download() -> None:
            file.seek(0)
            with self.system.open(path, "rb") as source:
                shutil.copyfileobj(source, file, CHUNK_BYTES)

        size_bytes = self.stat(path).size_bytes
        self._call(download)
        if file.tell() != size_bytes:
            raise OSError(f"{path} gave {file.tell():,} bytes, and is listed with {size_bytes}")

    def xxh3(self, path: str) -> str:
        def digest() -> str:
            with self.system.open(path, "rb") as source:
                return digest_of(source)

        return self._call(digest)

    def upload(self, file: BinaryIO, path: str) -> None:
        def upload() -> None:
            file.seek(0)
            with self.system.open(path, "wb") as target:
                shutil.copyfileobj(file, target, CHUNK_BYTES)

        self._call(upload)

    def create(self, path: str, content: bytes) -> None:
        """Unless it exists. Only reading it tells who won: a retry may find the first try's file."""
        with suppress(FileExistsError):
            self._call(self.system.pipe_file, path, content, mode="create")

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._call(self.system.rm_file, path)

    def make_folder(self, path: str) -> None:
        if not self.flat:
            self._call(self.system.makedirs, path, exist_ok=True)

    def remove_folder(self, path: str) -> None:
        """If it is empty."""
        if not self.flat:
            with suppress(OSError):
                self.system.rmdir(path)

    # The next three raise Conflict unless their target is as it was seen. fsspec has no such conditions,
    # so here they look first, which does not stop a request that is held up on its way.

    def delete(self, seen: ObjectInfo) -> None:
        if now := self.find(seen.path):
            self._expect(seen, now)
            self.remove(seen.path)

    def delete_part(self, seen: ObjectInfo, tombstone: ObjectInfo) -> None:
        """`tombstone` is a small file with content of its own, which is deleted when the commit ends."""
        self.delete(seen)

    def place(self, source: ObjectInfo, target: str, seen: ObjectInfo | None) -> ObjectInfo:
        """Copy or move a file. `seen` is None if the target must not exist."""
        self._expect(seen, self.find(target))
        try:
            self._transfer(source.path, target)
        except FileNotFoundError as error:
            raise Conflict(source.path) from error
        return self.stat(target)

    def _transfer(self, source: str, target: str) -> None:
        self._call(self.system.cp_file if self.flat else self.system.mv, source, target)

    def _expect(self, seen: ObjectInfo | None, now: ObjectInfo | None) -> None:
        if not (same_version(seen.versions, now.versions) if seen and now else seen is now):
            raise Conflict(f"{seen} has become {now}")

    def uploads(self, folder: str) -> list[tuple[str, Callable[[], None]]]:
        """Return each unfinished upload that is charged for until it is aborted: its path, and that call."""
        return []

    def probe(self, folder: str, *, must_delete: bool) -> None:
        """Try the requests that a commit makes, on small files in this folder. Raise OSError if one fails.

        A first output can be committed without deletes, and then leaves its staged files behind.
        """
        self.create(path := f"{folder}/probe", b"first")
        for entry in self._probe_writes(self.stat(path)):
            with needed_for_the_commit("a delete"):
                try:
                    self.delete(entry)
                except PermissionError:
                    if must_delete:
                        raise

    def _probe_writes(self, source: ObjectInfo) -> list[ObjectInfo]:
        """Return the files that are there afterwards."""
        return [source]


@contextmanager
def needed_for_the_commit(request: str) -> Iterator[None]:
    try:
        yield
    except (OSError, Conflict) as error:
        raise OSError(f"the commit would need {request}, and the server refuses one: {error}") from error
