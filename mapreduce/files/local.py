"""Paths with no scheme, which are the submitter's."""

import glob
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.errors import JobFailed, NoMatch
from mapreduce.files import served
from mapreduce.files.folder import INTENT, STAGING, open_folder
from mapreduce.files.inputs import InputFile, Listing, is_hidden_match, is_skipped
from mapreduce.files.output import MANIFEST, Output, Request

if TYPE_CHECKING:
    from mapreduce.planning.draft import Draft

_EDGE_BYTES = 4096
_HOST = socket.gethostname()


class Stamp(NamedTuple):
    host: str
    inode: int
    mtime_ns: int
    edges: int  # a digest of its first and last bytes, which tells a file that grew from one rewritten


def list_files(pattern: str, draft: "Draft") -> Listing:
    path, listing = _path(pattern), Listing()
    try:
        if os.path.lexists(path):  # so that a[1].txt is a name before it is a pattern
            _add(path, listing, ())
        elif matches := glob.glob(path, recursive=True):
            fixed = next(i for i, part in enumerate(Path(path).parts) if glob.has_magic(part))
            for match in matches:
                if is_hidden_match(Path(match).parts[fixed:], Path(path).parts):
                    listing.skipped += 1
                else:
                    _add(match, listing, ())
        else:
            problem = "nothing matches it" if glob.has_magic(path) else "there is no such file or folder"
            raise NoMatch(f"Cannot read the input {pattern or repr('')}: {problem} (from {os.getcwd()}).")
    except OSError as error:
        raise JobFailed(f"Cannot read the input {error.filename}: {error.strerror}.") from None
    return listing


def _add(path: str, listing: Listing, within: tuple[tuple[int, int], ...]) -> None:
    status = os.lstat(path)
    if not within or stat.S_ISLNK(status.st_mode):
        listing.roots.append(os.path.realpath(path))
        status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        listing.files.append(describe(path))
    elif not stat.S_ISDIR(status.st_mode):
        raise JobFailed(
            f"Cannot read the input {path}: it is not a regular file. Save its data to one first."
        )
    elif (identity := (status.st_dev, status.st_ino)) not in within:  # else a link leads back up
        names = os.listdir(path)
        if STAGING in names and MANIFEST not in names and any(Path(path, STAGING).glob(f"*/{INTENT}")):
            raise JobFailed(
                f"Cannot read the input {path}: a job is replacing its parts, or was killed while it did. "
                "The next run into that folder completes it."
            )
        for name in names:
            if is_skipped(name):
                listing.skipped += 1
            else:
                _add(os.path.join(path, name), listing, (*within, identity))


def describe(path: str) -> InputFile:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        status = os.fstat(descriptor)
        if not status.st_size and os.read(descriptor, 1) and not os.fstat(descriptor).st_size:  # as in /proc
            raise JobFailed(f"Cannot read the input {path}: it does not tell its size. Copy it first.")
        stamp = Stamp(_HOST, status.st_ino, status.st_mtime_ns, _edges(descriptor, status.st_size))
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
    untouched = (status.st_size, status.st_mtime_ns) == (file.size_bytes, file.stamp.mtime_ns)
    same = status.st_ino == file.stamp.inode and (untouched or file.stamp.host == _HOST)
    return bool(same and os.access(file.location, os.R_OK))


@contextmanager
def open_unchanged(file: InputFile) -> Iterator[BinaryIO]:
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
    return xxh3_64_intdigest(
        head + (os.pread(descriptor, tail_bytes, size_bytes - tail_bytes) if tail_bytes else b"")
    )


def open_output(request: Request, draft: "Draft") -> Output:
    return open_folder(request, Path(_path(request.folder)))


def _path(text: str) -> str:
    return os.path.expanduser(text.removeprefix("file://"))
