"""Paths with no scheme, which are the submitter's."""

import glob
import os
import socket
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from framework.blocks import BadFrame
from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.executor.spools import open_stream, stored_bytes
from framework.home.scratch import explain_damage
from mapreduce.errors import JobFailed, NoMatch
from mapreduce.storage import served
from mapreduce.storage.client import StorageClient
from mapreduce.storage.completeness import check_unmoved
from mapreduce.storage.contents import Contents
from mapreduce.storage.folder import contents_of, open_folder
from mapreduce.storage.inputs import InputFile, Listing, unmatched
from mapreduce.storage.manifest import MANIFEST
from mapreduce.storage.output import Output, OutputRequest
from mapreduce.storage.table_logs import refuse_logged_tables
from mapreduce.storage.walk import LocalWalk

_EDGE_BYTES = 4096
_HOST = socket.gethostname()


class LocalStamp(NamedTuple):
    host: str
    inode: int
    mtime_ns: int
    edges: int  # a digest of its first and last bytes, which tells a file that grew from one rewritten
    ctime_ns: int = 0  # A rewrite can put the other time back, and work on it must not be reused.
    salt: int | None = None  # Only a `Copy` has one. Its file holds frames, and not the plain content.

    @property
    def is_exact(self) -> bool:
        return True


def list_files(pattern: str, client: StorageClient) -> Listing:
    if pattern in client.copies:
        return Listing([client.copies[pattern]])
    path, walk = _path(pattern), LocalWalk()
    try:
        matches = walk.matches(path)
        found = [file for match in matches for file in walk.files(match)]
        if found != [path]:
            refuse_logged_tables(walk, _resolved(found), path, str)
        files = list(map(describe, found))
        walk.check_folders()
        if walk.has_met_a_table:
            check_unmoved(pattern, [*found, *walk.skipped], LocalWalk().paths(path))
        files = [replace(f, columns=walk.columns(f.name)) if "=" in f.name else f for f in files]
    except OSError as error:
        raise JobFailed(f"Cannot read the input {error.filename}: {error.strerror}.") from None
    if not matches:
        problem = unmatched(len(walk.skipped)) if glob.has_magic(path) else "there is no such file or folder"
        raise NoMatch(f"Cannot read the input {pattern or repr('')}: {problem} (from {os.getcwd()}).")
    return Listing(files, walk.roots, len(walk.skipped))


def _resolved(files: Iterable[str]) -> Iterator[str]:
    """Resolve the links among the files' folders, each folder once."""
    real = cache(os.path.realpath)
    return (os.path.join(real(folder), name) for folder, name in map(os.path.split, files))


def each_once(files: Iterable[InputFile]) -> Iterator[InputFile]:
    """A file that links lead to as well is taken by its most direct name. The others become its aliases."""
    by_inode = defaultdict(list)
    for file in files:
        by_inode[file.stamp.inode if isinstance(file.stamp, LocalStamp) else file.location].append(file)
    for alike in by_inode.values():
        yield from _merged(alike) if len(alike) > 1 else alike


def _merged(files: list[InputFile]) -> Iterator[InputFile]:
    """Hard links stay apart, as do links to a file that is not listed: tools make both for equal files."""
    entries = {file.location: _entry(file.location) for file in files}
    listed, same = set(entries.values()), defaultdict(list)
    for file in files:
        target = os.path.realpath(file.location)
        same[target if target in listed else entries[file.location]].append(file)
    for names in same.values():
        first, *others = sorted(names, key=lambda file: (_links_in(file.location), file.name))
        yield replace(first, aliases=tuple(file.name for file in others))


def _entry(location: str) -> str:
    """With the links among its folders resolved."""
    return os.path.join(os.path.realpath(os.path.dirname(location)), os.path.basename(location))


def _links_in(location: str) -> tuple[bool, int]:
    return os.path.islink(location), sum(map(os.path.islink, Path(location).parents))


def describe(path: str) -> InputFile:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        status = os.fstat(descriptor)
        if not status.st_size and os.read(descriptor, 1) and not os.fstat(descriptor).st_size:  # as in /proc
            raise JobFailed(f"Cannot read the input {path}: it does not tell its size. Copy it first.")
        edges = _edges(descriptor, status.st_size)
        stamp = LocalStamp(_HOST, status.st_ino, status.st_mtime_ns, edges, status.st_ctime_ns)
    finally:
        os.close(descriptor)
    # Not abspath, which would take a wrong turn at a `..` that follows a link.
    location = os.path.realpath(path) if ".." in path else os.path.abspath(path)
    return InputFile(path, location, status.st_size, stamp)


def open_file(file: InputFile, task: TaskContext) -> AbstractContextManager[BinaryIO]:
    return open_unchanged(file) if is_here(file) else served.open_file(file, task)


def is_here(file: InputFile) -> bool:
    """Whether the path leads this process to the very file that the submitter listed."""
    try:
        status = os.stat(file.location)
    except OSError:
        return False
    size_bytes = stored_bytes(file.size_bytes) if is_copy(file) else file.size_bytes
    untouched = (status.st_size, status.st_mtime_ns) == (size_bytes, file.stamp.mtime_ns)
    same = status.st_ino == file.stamp.inode and (untouched or file.stamp.host == _HOST)
    return bool(same and os.access(file.location, os.R_OK))


def is_copy(file: InputFile) -> bool:
    """Whether the submitter has saved it as frames, so that its path is of no use to the user's code."""
    return file.stamp.salt is not None


def open_unchanged(file: InputFile) -> AbstractContextManager[BinaryIO]:
    if is_copy(file):
        return open_stream(Path(file.location), file.stamp.salt, file.size_bytes, partial(_guard_copy, file))
    return _open_plain(file)


@contextmanager
def _guard_copy(file: InputFile) -> Iterator[None]:
    """Fail the job if the copy is damaged. There is no other, so another try could not succeed."""
    try:
        yield
    except (BadFrame, OSError) as error:
        damage = explain_damage(Path(file.location), error)
        raise TaskError(f"Job failed reading its copy of {file.name}: {damage}.") from None


@contextmanager
def _open_plain(file: InputFile) -> Iterator[BinaryIO]:
    try:
        stream = open(file.location, "rb", buffering=1 << 16)  # noqa: SIM115
    except OSError as error:
        raise TaskError(f"Job failed: cannot read {file.name} any more: {error.strerror}.") from None
    with stream:
        _check(stream.fileno(), file)
        yield stream
        _check(stream.fileno(), file)


def _check(descriptor: int, file: InputFile) -> None:
    status, stamp = os.fstat(descriptor), file.stamp
    if status.st_size > file.size_bytes:
        intact = _edges(descriptor, file.size_bytes) == stamp.edges
    else:
        intact = (status.st_size, status.st_mtime_ns) == (file.size_bytes, stamp.mtime_ns)
    if not intact or status.st_ino != stamp.inode:
        raise TaskError(f"Job failed: {file.name} was changed while the job ran. Run it again.")


def _edges(descriptor: int, size_bytes: int) -> int:
    head = os.pread(descriptor, min(size_bytes, _EDGE_BYTES), 0)
    tail_bytes = min(size_bytes - len(head), _EDGE_BYTES)
    tail = os.pread(descriptor, tail_bytes, size_bytes - tail_bytes) if tail_bytes else b""
    return xxh3_64_intdigest(head + tail)


def open_output(request: OutputRequest, client: StorageClient) -> Output:
    return open_folder(request, Path(_path(request.folder)))


def table_at(folder: str, client: StorageClient) -> Contents | None:
    with suppress(OSError):
        if os.path.exists(os.path.join(folder, MANIFEST)):
            return contents_of(Path(folder))
    return None


def _path(text: str) -> str:
    return os.path.expanduser(text.removeprefix("file://"))
