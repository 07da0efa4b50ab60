"""Copying between the local disk and the store, with the rules of `cp -r`.

Files are stored in batches. A batch's blobs are uploaded first, and then named in one change: a request that
the master carries out whole or not at all. A file's entry is what its name then stands for.
"""

import errno
import os
import posixpath
import shutil
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from framework.protocol.store_messages import Abandon, Change, Edit, Entry, File, NoService, StoreError
from framework.roles.metadata.names import normal
from framework.store.blobs import DATA_BYTES
from framework.store.client import Store
from framework.store.editing import is_folder_destination
from framework.store.upload import Upload, new_id

STDIN = "-"
FILES_AT_ONCE = 1000
BYTES_AT_ONCE = 256 << 20


class LocalFile(NamedTuple):
    """A file or a folder that is to be stored."""

    path: str
    size_bytes: int | None  # A folder has none.

    @property
    def is_folder(self) -> bool:
        return self.size_bytes is None


def store_files(store: Store, paths: Sequence[str], destination: str, marker: str) -> Iterator[Entry]:
    """Copy local files and folders into the store, yielding each file's entry once it is safe.

    Names are checked before anything is copied. Files called `marker` say that their folder is complete, so
    they go last.
    """
    into = is_folder_destination(store, destination, several=len(paths) > 1)
    sources: dict[str, LocalFile] = {}
    with _as_store_error("read"):
        for path in dict.fromkeys(paths):
            if path == STDIN and into:
                raise StoreError(
                    f"Give what comes from stdin a name, such as {normal(destination + '/name')}."
                )
            # `folder/.` stands for what the folder holds.
            name = posixpath.basename(path.rstrip("/")) if into else ""
            for target, source in _walk(path, f"{destination}/{name}", within=()):
                other = sources.setdefault(target, source)
                if other != source and not (other.is_folder and source.is_folder):
                    raise StoreError(f"{other.path} and {source.path} would both become {target}.")
        ordered = sorted(sources.items(), key=lambda item: posixpath.basename(item[0]) == marker)
        for batch in _batches(dict(ordered)):
            yield from _store_batch(store, batch)


def _walk(path: str, target: str, within: tuple[tuple[int, int], ...]) -> Iterator[tuple[str, LocalFile]]:
    """Yield a local path and all below it, hidden names too, each after its target in the store.

    `within` has the device and inode of each folder above it.
    """
    status = os.fstat(0) if path == STDIN else os.stat(path)
    if not stat.S_ISDIR(status.st_mode):
        if within and not stat.S_ISREG(status.st_mode):
            raise StoreError(f"Cannot store {path}: it is not a regular file.")
        if path != STDIN and not os.access(path, os.R_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
        yield normal(target), LocalFile(path, status.st_size)
    elif (identity := (status.st_dev, status.st_ino)) not in within:  # Otherwise a link leads back up.
        yield normal(target), LocalFile(path, None)
        for name in sorted(os.listdir(path)):
            yield from _walk(os.path.join(path, name), f"{target}/{name}", (*within, identity))


def _batches(sources: dict[str, LocalFile]) -> Iterator[dict[str, LocalFile]]:
    """Divide the sources, in order, into batches that are each small enough for one change."""
    batch, size_bytes = dict[str, LocalFile](), 0
    for target, source in sources.items():
        if len(batch) == FILES_AT_ONCE or size_bytes > BYTES_AT_ONCE:
            yield batch
            batch, size_bytes = {}, 0
        batch[target] = source
        size_bytes += source.size_bytes or 0
    yield batch


def _store_batch(store: Store, batch: dict[str, LocalFile]) -> list[Entry]:
    """Upload some files and name them in one change, or abandon them all. Returns the files' entries."""
    upload, entries = Upload(store, new_id()), {}
    try:
        for number, (target, (path, size_bytes)) in enumerate(batch.items()):
            entries[target] = Entry(stored_at=time.time())
            if size_bytes is not None:
                writer = upload.create(f"{number:x}", size_bytes)
                with _open_source(path) as file:
                    os.set_blocking(file.fileno(), True)  # Otherwise a pause would pass for a pipe's end.
                    shutil.copyfileobj(file, writer, DATA_BYTES)
                entries[target] = writer.finish()
        holders = upload.settle()
        edits = (Edit(path, entry, holders=holders.get(entry.blob, ())) for path, entry in entries.items())
        store.tell_master(Change(upload.change, tuple(edits)))
    except NoService:
        raise  # Another request would wait as long again. The upload expires by itself.
    except BaseException:
        with suppress(StoreError):
            store.tell_master(Abandon(upload.change))
        raise
    return [entry for entry in entries.values() if not entry.is_folder]


def _open_source(path: str) -> FileIO:
    if path == STDIN:
        return FileIO(0, closefd=False)
    return FileIO(path)


def get_files(store: Store, patterns: Iterable[str], destination: str, marker: str) -> None:
    """Copy what the patterns match to the local disk.

    Files called `marker` say that their folder is complete, so they come last.
    """
    files = [file for pattern in patterns for file in store.require(pattern, "deep")]
    # `file.path[: file.top]` is the path that the pattern matched: the file itself, or a folder above it.
    several = len({file.path[: file.top] for file in files}) > 1
    into = several or destination.endswith("/") or os.path.isdir(destination)
    targets: dict[Path, File] = {}
    for file in files:
        name = posixpath.basename(file.path[: file.top]) if into else ""
        target = Path(destination, name, file.path[file.top :].lstrip("/"))
        other = targets.setdefault(target, file)
        if other.path != file.path and not (other.entry.is_folder and file.entry.is_folder):
            raise StoreError(f"{other.path} and {file.path} would both become {target}.")
    with _as_store_error("write"):
        for target, file in sorted(targets.items(), key=lambda item: item[0].name == marker):
            (target if file.entry.is_folder else target.parent).mkdir(parents=True, exist_ok=True)
            if not file.entry.is_folder:
                _get(store, file, target)


def _get(store: Store, file: File, target: Path) -> None:
    """Copy one file out. A local file is replaced only by a whole and checked one."""
    special = target.exists() and not target.is_file()  # A pipe, say, must not be replaced.
    final = target if special else target.resolve()
    written = final if special else final.with_name(f".{new_id()}")
    try:
        with store.open_file(file) as content, written.open("wb") as copy:
            shutil.copyfileobj(content, copy, DATA_BYTES)
        if not special:
            with suppress(FileNotFoundError):
                shutil.copymode(final, written)
            written.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        if not special:
            written.unlink(missing_ok=True)


@contextmanager
def _as_store_error(verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot {verb} {error.filename or 'a file'}: {error.strerror}.") from None
