"""Lists, opens and writes files on the submitter's disk. It serves the paths that are not URLs.

A file's stamp is noted when it is listed, so that a task can tell whether it has changed. A copy is input
that the client had to save in its scratch first, such as a pipe's content, and is stored as frames.
"""

import glob
import io
import os
import re
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest

from framework.blocks import BadFrame
from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.executor.spools import open_stream, stored_bytes
from framework.home.scratch import explain_damage
from framework.system.mapped import MappedFile
from mapreduce.errors import JobFailed
from mapreduce.storage import served
from mapreduce.storage.checking import checked_files
from mapreduce.storage.client import StorageClient
from mapreduce.storage.contents import Contents
from mapreduce.storage.disk import DiskEntry, DiskTree
from mapreduce.storage.folder import open_folder
from mapreduce.storage.folder_commit import contents_of
from mapreduce.storage.inputs import InputFile, Listing
from mapreduce.storage.manifest import MANIFEST
from mapreduce.storage.output import Output, OutputRequest
from mapreduce.storage.walk import Walk

_EDGE_BYTES = 4096
_HOST = socket.gethostname()


class LocalStamp(NamedTuple):
    """Holds what a task needs in order to know a file on a disk again."""

    host: str
    inode: int
    mtime_ns: int
    edges: int  # a digest of its first and last bytes, which tells a file that grew from one rewritten
    ctime_ns: int = 0  # A rewrite can put the mtime back but not this, so it tells when reuse is safe.
    salt: int | None = None  # Only a `Copy` has one. Its file holds frames, and not the plain content.

    @property
    def is_exact(self) -> bool:
        """Whether the stamp is sure to change when the content does."""
        return True


def list_files(pattern: str, client: StorageClient) -> Listing:
    """List the files on the disk that a name or pattern stands for."""
    if pattern in client.copies:
        return Listing([client.copies[pattern]])
    path = _expanded(pattern)
    if glob.has_magic(path):
        path = re.sub("/+", "/", path)
    try:
        walk = Walk(DiskTree(), path, only_folders=path.endswith(("/", "/.")))
        return Listing(checked_files(walk, pattern, _describe_entry), _roots(walk), len(walk.skipped))
    except OSError as error:
        raise JobFailed(f"Cannot read the input {error.filename}: {error.strerror}.") from None


def _roots(walk: Walk[DiskEntry]) -> list[str]:
    """Return the real paths of a walk's matches, and of all that links led it to."""
    linked_files = (path for path, entry in walk.files.items() if entry.is_link)
    linked_folders = filter(os.path.islink, walk.whole_folders)
    return [os.path.realpath(path) for path in sorted({*walk.matches, *linked_files, *linked_folders})]


def _describe_entry(entry: DiskEntry) -> InputFile:
    if not entry.is_regular_file():
        raise JobFailed(
            f"Cannot read the input {entry.path}: it is not a regular file. Save its data to one first."
        )
    return describe(entry.path)


def describe(path: str) -> InputFile:
    """Return a regular file as an input, stamped as it is now."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        status = os.fstat(descriptor)
        # A file in /proc has content although its size stays 0.
        if not status.st_size and os.read(descriptor, 1) and not os.fstat(descriptor).st_size:
            raise JobFailed(f"Cannot read the input {path}: it does not tell its size. Copy it first.")
        edges = _edges(descriptor, status.st_size)
        stamp = LocalStamp(_HOST, status.st_ino, status.st_mtime_ns, edges, status.st_ctime_ns)
    finally:
        os.close(descriptor)
    # `abspath` would take a wrong turn at a `..` that follows a link.
    location = os.path.realpath(path) if ".." in path else os.path.abspath(path)
    return InputFile(path, location, status.st_size, stamp)


def open_file(file: InputFile, task: TaskContext) -> AbstractContextManager[BinaryIO]:
    """Open an input in a task: directly if this machine sees the file, and otherwise through the client."""
    if not is_here(file):
        return served.open_file(file, task)
    return open_unchanged(file, MappedFile if task.site.may_crash else io.FileIO)


def is_here(file: InputFile) -> bool:
    """Return whether the path leads this process to the very file that the submitter listed."""
    try:
        status = os.stat(file.location)
    except OSError:
        return False
    size_bytes = stored_bytes(file.size_bytes) if is_copy(file) else file.size_bytes
    untouched = (status.st_size, status.st_mtime_ns) == (size_bytes, file.stamp.mtime_ns)
    # On another host an inode's number may be equal by chance, so there the size and time must match too.
    same = status.st_ino == file.stamp.inode and (untouched or file.stamp.host == _HOST)
    return bool(same and os.access(file.location, os.R_OK))


def is_copy(file: InputFile) -> bool:
    """Return whether the submitter has saved it as frames, which the user's code cannot read by its path."""
    return file.stamp.salt is not None


def open_unchanged(file: InputFile, kind: type[io.FileIO] = io.FileIO) -> AbstractContextManager[BinaryIO]:
    """Open a file that this machine sees. Raises TaskError if it is not as it was listed."""
    if is_copy(file):
        return open_stream(Path(file.location), file.stamp.salt, file.size_bytes, partial(_guard_copy, file))
    return _open_plain(file, kind)


@contextmanager
def _guard_copy(file: InputFile) -> Iterator[None]:
    """Fail the job if the copy is damaged. There is no other, so another try could not succeed."""
    try:
        yield
    except (BadFrame, OSError) as error:
        damage = explain_damage(Path(file.location), error)
        raise TaskError(f"Job failed reading its copy of {file.name}: {damage}.") from None


@contextmanager
def _open_plain(file: InputFile, kind: type[io.FileIO]) -> Iterator[BinaryIO]:
    """Open a file, and check it against its stamp both before and after it is read."""
    try:
        stream = io.BufferedReader(kind(file.location), 1 << 17)
    except OSError as error:
        raise TaskError(f"Job failed: cannot read {file.name} any more: {error.strerror}.") from None
    with stream:
        _check_unchanged(stream.fileno(), file)
        yield stream
        _check_unchanged(stream.fileno(), file)


def _check_unchanged(descriptor: int, file: InputFile) -> None:
    """Raise TaskError unless the open file is as it was listed, or has only grown."""
    status, stamp = os.fstat(descriptor), file.stamp
    if status.st_size > file.size_bytes:
        intact = _edges(descriptor, file.size_bytes) == stamp.edges
    else:
        intact = (status.st_size, status.st_mtime_ns) == (file.size_bytes, stamp.mtime_ns)
    if not intact or status.st_ino != stamp.inode:
        raise TaskError(f"Job failed: {file.name} was changed while the job ran. Run it again.")


def _edges(descriptor: int, size_bytes: int) -> int:
    """Return a digest of both ends of a file's first `size_bytes`."""
    head = os.pread(descriptor, min(size_bytes, _EDGE_BYTES), 0)
    tail_bytes = min(size_bytes - len(head), _EDGE_BYTES)
    tail = os.pread(descriptor, tail_bytes, size_bytes - tail_bytes) if tail_bytes else b""
    return xxh3_64_intdigest(head + tail)


def open_output(request: OutputRequest, client: StorageClient) -> Output:
    """Claim an output folder on the disk."""
    return open_folder(request, Path(_expanded(request.folder)))


def table_at(folder: str, client: StorageClient) -> Contents | None:
    """Return what a folder holds, or None unless it has a `_SUCCESS` and may be read."""
    with suppress(OSError):
        if os.path.exists(os.path.join(folder, MANIFEST)):
            return contents_of(Path(folder))
    return None


def _expanded(text: str) -> str:
    return os.path.expanduser(text.removeprefix("file://"))
