"""Reading a file behind a URL in a task: exactly as many bytes as were listed, and of the same version."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, BinaryIO, NamedTuple

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.system.seekable import Seekable
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.objects import ObjectInfo, Objects, open_objects, same_version
from mapreduce.storage.objects.base import EXACT_VERSIONS
from mapreduce.storage.retries import retry
from mapreduce.storage.urls import explained

FIRST_FETCH_BYTES = 1 << 18
MAX_FETCH_BYTES = 8 << 20


class RemoteStamp(NamedTuple):
    """Holds what a task needs in order to reach a file behind a URL, and to know it again."""

    url: str  # the pattern that was listed, which says how to reach the file system
    path: str
    versions: dict[str, str]  # what the service gave to identify the content, by kind, such as "ETag"

    @property
    def is_exact(self) -> bool:
        """Whether the stamp is sure to change when the content does. An ETag that begins with W/ is not."""
        exact = (version for kind, version in self.versions.items() if kind in EXACT_VERSIONS)
        return any(not version.startswith("W/") for version in exact)


def open_file(file: InputFile, task: TaskContext) -> AbstractContextManager[BinaryIO]:
    """Open an input in a task. A small one is fetched whole, and a large one in ranges."""
    with _reading(file):
        objects, _ = open_objects(file.stamp.url)
        if file.size_bytes > FIRST_FETCH_BYTES:
            return _open_large(file, objects, task)
        # One byte more shows a file that is longer than its listing. An empty object has no range.
        span = {"start": 0, "end": file.size_bytes + 1} if file.size_bytes else {}
        content = retry(objects.system.cat_file, file.stamp.path, **span)
        task.stats["remote_bytes"] += len(content)
        # An ETag is mostly the content's MD5, which spares each small file a second request.
        if file.stamp.versions.get("ETag") != f'"{hashlib.md5(content, usedforsecurity=False).hexdigest()}"':
            _check_version(file, objects.stat(file.stamp.path))
        _check_length(content, file.size_bytes)
    return io.BytesIO(content)


@contextmanager
def _open_large(file: InputFile, objects: Objects, task: TaskContext) -> Iterator[BinaryIO]:
    """Give a stream that fetches ranges, and check afterwards that the file has not changed."""
    with closing(_Ranges(objects, file, task)) as ranges:
        yield io.BufferedReader(ranges, 1 << 16)
    if not ranges.each_read_checks_version:
        with _reading(file):
            _check_version(file, objects.stat(file.stamp.path))


def _reading(file: InputFile) -> AbstractContextManager[None]:
    """Turn the errors of reading a file into one that fails the job and names the file."""
    return explained(TaskError, "Job failed: cannot read", file.name)


def _check_version(file: InputFile, now: ObjectInfo) -> None:
    if now.size_bytes != file.size_bytes or not same_version(file.stamp.versions, now.versions):
        raise TaskError(f"Job failed: {file.name} was changed while the job ran. Run it again.")


def _check_length(data: bytes, expected_bytes: int) -> None:
    if len(data) != expected_bytes:
        raise OSError(
            f"it gave {len(data):,} bytes where its listing promised {expected_bytes:,}. Copy it first"
        )


class _Ranges(Seekable):
    """Reads a remote file in ranges.

    It fetches little after a seek, such as one for a line's end, and ever more while reading goes on.
    """

    def __init__(self, objects: Objects, file: InputFile, task: TaskContext) -> None:
        super().__init__(file.size_bytes)
        # S3 compares the version with each read. Elsewhere it is compared before and after.
        self.each_read_checks_version = "s3" in objects.system.protocol
        self._objects, self._file, self._task = objects, file, task
        self._remote: Any = None
        self._start, self._held = 0, memoryview(b"")  # the last range fetched: its offset and its bytes

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        """Return bytes from the position on, fetching a new range if the held one does not have them."""
        if self._position >= self._file.size_bytes:
            return b""
        offset = self._position - self._start
        if not 0 <= offset < len(self._held):
            # A read that goes on from the end of the held range fetches twice as much as that.
            ahead_bytes = min(2 * offset, MAX_FETCH_BYTES) if offset == len(self._held) else 0
            data = self._fetch(max(FIRST_FETCH_BYTES, ahead_bytes, most_bytes))
            self._task.stats["remote_bytes"] += len(data)
            self._start, self._held, offset = self._position, memoryview(data), 0
        return self._held[offset : offset + most_bytes]

    def _fetch(self, wanted_bytes: int) -> bytes:
        """Return as many of the wanted bytes as the file has left, and check that it gave exactly those."""
        left_bytes = self._file.size_bytes - self._position
        with _reading(self._file):
            # One byte past the end shows a file that is longer than its listing.
            data = retry(self._read, wanted_bytes if wanted_bytes < left_bytes else left_bytes + 1)
            expected_bytes = min(wanted_bytes, left_bytes)
            if len(data) != expected_bytes:  # If the file has changed, that is the error to report.
                _check_version(self._file, self._objects.stat(self._file.stamp.path))
            _check_length(data, expected_bytes)
        return data

    def _read(self, size_bytes: int) -> bytes:
        """Make one try at reading from the position, opening the file first if need be."""
        # A stream that has failed is not used again, since its place is unknown.
        remote, self._remote = self._remote, None
        if remote is None:
            path = self._file.stamp.path
            remote = self._objects.system.open(path, "rb", cache_type="none")
            # Where each read insists on the version that was opened, that is the one to compare.
            now = ObjectInfo.of(remote.details) if self.each_read_checks_version else self._objects.stat(path)
            _check_version(self._file, now)
        remote.seek(self._position)
        data: bytes = remote.read(size_bytes)
        self._remote = remote
        return data

    def close(self) -> None:
        if self._remote is not None:
            self._remote.close()
        super().close()
