"""Any fsspec URL. A job stores only the URL: each machine finds its own credentials."""

import glob
import hashlib
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.seekable import Seekable
from mapreduce.errors import JobFailed, NoMatch
from mapreduce.files import local
from mapreduce.files.bucket import open_bucket
from mapreduce.files.inputs import InputFile, Listing, is_hidden_match, is_skipped, unmatched
from mapreduce.files.output import Output, Request
from mapreduce.files.urls import connect, explained

if TYPE_CHECKING:
    from mapreduce.planning.draft import Draft

FIRST_FETCH_BYTES = 1 << 18
MAX_FETCH_BYTES = 8 << 20
_VERSIONS = ("ETag", "etag", "generation", "mtime", "Last-Modified")

Details = dict[str, Any]


class Stamp(NamedTuple):
    url: str  # that was listed, which says how to reach the file system
    path: str
    versions: dict[str, str]


def list_files(pattern: str, draft: "Draft") -> Listing:
    with explained(JobFailed, "Cannot read the input", pattern):
        system, path = connect(pattern)
        draft.preload += {__name__, type(system).__module__} - set(draft.preload)
        if pattern.startswith(("http://", "https://")):
            return Listing([_web_file(pattern, system, draft)])
        listing = Listing()
        for root, details in _matches(system, path, listing).items():
            listing.roots.append(system.unstrip_protocol(root).removeprefix("file://"))
            found = system.find(root, detail=True) if details["type"] == "directory" else {root: details}
            skipped = set()
            for name, entry in found.items():
                parts = name.removeprefix(root).split("/")
                if hidden := next((depth for depth, part in enumerate(parts, 1) if is_skipped(part)), 0):
                    skipped.add(tuple(parts[:hidden]))
                elif entry["type"] != "directory" and not name.endswith("/"):  # which marks a folder
                    url = _url_of(name, pattern, path, system)
                    stamp = Stamp(pattern, name, _versions(entry))
                    listing.files.append(InputFile(url, url, entry["size"], stamp))
            listing.skipped += len(skipped)
        return listing


def _matches(system: Any, path: str, listing: Listing) -> dict[str, Details]:
    try:
        return {path: system.info(path)}  # so that a[1].txt is a name before it is a pattern
    except FileNotFoundError:
        if not glob.has_magic(path):
            raise
    matches = system.glob(path, detail=True)
    kept = {name: matches[name] for name in matches if not is_hidden_match(name.split("/"), path.split("/"))}
    listing.skipped += len(matches) - len(kept)
    if not kept:
        raise NoMatch(unmatched(listing.skipped))
    return kept


def _url_of(name: str, pattern: str, path: str, system: Any) -> str:
    """A path may lack its host, and in `zip://a.txt::s3://b/c.zip` it stands before its archive."""
    first, chained, rest = pattern.partition("::")
    if path and first.rstrip("/").endswith(path):
        return f"{first.rstrip('/').removesuffix(path)}{name}{chained}{rest}"
    return f"{system.unstrip_protocol(name)}{chained}{rest}"


def _versions(details: Details) -> dict[str, str]:
    return {key: str(details[key]) for key in _VERSIONS if details.get(key)}


def _web_file(url: str, system: Any, draft: "Draft") -> InputFile:
    details = system.info(url)
    try:
        with system.open(url, "rb", cache_type="none") as file:
            file.seek(details["size"] - 1)
            if len(file.read(1)) == 1:
                return InputFile(url, url, details["size"], Stamp(url, url, _versions(details)))
    except (TypeError, ValueError):  # the server tells no size, or serves no ranges
        pass
    name = os.path.basename(urlsplit(url).path)[-100:].lstrip(".") or "index"
    path = draft.scratch.path / f"download-{os.urandom(6).hex()}" / name
    path.parent.mkdir()
    with system.open(url, "rb", block_size=0) as source, path.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return replace(local.describe(str(path)), name=url)


def open_file(file: InputFile, task: TaskContext) -> AbstractContextManager[BinaryIO]:
    with _reading(file):
        system, _ = connect(file.stamp.url)
        if file.size_bytes > FIRST_FETCH_BYTES:
            return _open_large(file, system, task)
        content = system.cat_file(file.stamp.path, start=0, end=file.size_bytes) if file.size_bytes else b""
    task.stats["remote_bytes"] += len(content)
    # An ETag is mostly the content's MD5, which spares each small file a second request.
    if file.stamp.versions.get("ETag") != f'"{hashlib.md5(content, usedforsecurity=False).hexdigest()}"':
        _check(file, system, None)
    return io.BytesIO(content)


@contextmanager
def _open_large(file: InputFile, system: Any, task: TaskContext) -> Iterator[BinaryIO]:
    with _reading(file):
        remote = system.open(file.stamp.path, "rb", cache_type="none")
    with remote:
        # S3 compares the version with each read. Elsewhere it is compared before and after.
        pinned = "s3" in system.protocol
        _check(file, system, remote.details if pinned else None)
        yield io.BufferedReader(_Ranges(remote, file, task), 1 << 16)
        if not pinned:
            _check(file, system, None)


def _reading(file: InputFile) -> AbstractContextManager[None]:
    return explained(TaskError, "Job failed: cannot read", file.name)


def _check(file: InputFile, system: Any, details: Details | None) -> None:
    with _reading(file):
        system.invalidate_cache()
        details = details or system.info(file.stamp.path)
    then, now = file.stamp.versions, _versions(details)
    if details["size"] != file.size_bytes or any(then[key] != now[key] for key in then.keys() & now.keys()):
        raise TaskError(f"Job failed: {file.name} was changed while the job ran. Run it again.")


class _Ranges(Seekable):
    """Fetches little after a seek, such as one for a line's end, and ever more while reading goes on."""

    def __init__(self, remote: BinaryIO, file: InputFile, task: TaskContext) -> None:
        super().__init__(file.size_bytes)
        self._remote, self._file, self._task = remote, file, task
        self._start, self._held = 0, memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._file.size_bytes:
            return 0
        if not 0 <= (offset := self._position - self._start) < len(self._held):
            ahead_bytes = min(2 * offset, MAX_FETCH_BYTES) if offset == len(self._held) else 0
            wanted_bytes = max(FIRST_FETCH_BYTES, ahead_bytes, len(buffer))
            with _reading(self._file):
                self._remote.seek(self._position)
                data = self._remote.read(min(wanted_bytes, self._file.size_bytes - self._position))
            self._task.stats["remote_bytes"] += len(data)
            self._start, self._held, offset = self._position, memoryview(data), 0
        piece = self._held[offset : offset + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


def open_output(request: Request, draft: "Draft") -> Output:
    with explained(JobFailed, "Cannot write to", request.folder):
        system, _ = connect(request.folder)
        draft.preload += {__name__, type(system).__module__} - set(draft.preload)
        return open_bucket(request)
