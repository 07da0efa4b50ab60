"""Commits an output folder on a file system. Its parts are staged inside it and placed by renames.

An intent is a commit, written down so that anyone can carry it out, or roll it forward. Markers are the files
that hold manifests, such as `_SUCCESS`. A job stages its files in `_temporary/JOB`, beside its claim: a file
that tells whether the job may still be alive. A partition is one Hive folder of a table. The invariants are:

1. Only the holder of `_temporary/.lock` changes the folder. One that stalls keeps the lock.
2. Nothing changes before the job's intent, and all that it names, is on the drive. From then on the commit
   is never undone: whoever takes the lock rolls it forward first.
3. The old `_SUCCESS` goes first and the new one comes last, so in between readers refuse the folder.
4. A job is abandoned under the lock, by taking its staging folder away, so it cannot commit afterwards.
5. A job whose output is one partition of a table takes the table's lock before its own.
"""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from framework.system.durability import flush_path
from framework.system.locks import lock
from mapreduce.storage.claims import CLAIM, is_abandoned
from mapreduce.storage.contents import Contents
from mapreduce.storage.disk import exists, read_file
from mapreduce.storage.layout import folders_of, leaves, stale_folders
from mapreduce.storage.manifest import MANIFEST, STAGING, Part, digest_of
from mapreduce.storage.output import INTENT, Intent, deleted_partitions, lost_part
from mapreduce.storage.partitions import is_type_marker, partition_holding, tables_above

_GONE = ".gone"  # ends the name of a staging folder that is being removed
_LOCK_TRIES = 100


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Lock the folder, and any table above it that a job is writing."""
    with ExitStack() as locks:
        for table, _ in reversed(list(tables_above(str(path)))):
            if os.access(Path(table, STAGING), os.W_OK):
                locks.enter_context(_locked(Path(table)))
        locks.enter_context(_locked(path))
        yield


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Lock the folder, and finish any commit that was cut short."""
    temporary = path / STAGING
    with _take_lock(temporary):
        try:
            for staging in [temporary / name for name in os.listdir(temporary)]:
                if staging.suffix != _GONE and exists(staging / INTENT):
                    intent = msgspec.json.decode((staging / INTENT).read_bytes(), type=Intent)
                    roll_forward(path, staging, intent)
            yield
        finally:
            (temporary / ".lock").unlink(missing_ok=True)
            with suppress(OSError):  # Other jobs may be staging here.
                temporary.rmdir()


def _take_lock(temporary: Path) -> BinaryIO:
    """Wait for the lock in a `_temporary`, and return its open file. Each holder removes that file."""
    failures = 0
    while True:
        try:
            temporary.mkdir(parents=True, exist_ok=True)
            held = lock(temporary / ".lock")
        except FileNotFoundError:  # The last holder has just tidied up, or else nothing can be made here.
            failures += 1
            if failures == _LOCK_TRIES:
                raise
            continue
        if os.fstat(held.fileno()).st_nlink:  # A lock on a file that has been removed shuts nobody out.
            return held
        held.close()


def staged_markers(intent: Intent) -> dict[str, str]:
    """Return the name under which each marker is staged, by its path, in the order of writing."""
    commit = intent.commit
    if not intent.changes:  # An earlier release began this commit.
        carrier = {commit.manifest.old_carrier(): "carrier"} if commit.empty_table else {}
        return carrier | {MANIFEST: MANIFEST}
    # They are numbered, since DuckDB would read a staged file whose name ended in .parquet.
    staged = {path: f"marker-{number}" for number, path in enumerate(intent.changes.all_markers(commit))}
    return staged | {MANIFEST: MANIFEST}


def roll_forward(path: Path, staging: Path, intent: Intent, *, durable: bool = True) -> None:
    """Carry out an intent in the output folder at `path`. Every step can be repeated."""
    if not exists(staging / MANIFEST):  # The commit is in place, and later jobs may be staging here by now.
        with suppress(OSError):
            discard(staging)
        return
    commit, markers = intent.commit, staged_markers(intent)
    # An earlier release's intent has no `changes`, and lists the obsolete files itself.
    obsolete = intent.changes.obsolete if intent.changes else intent.obsolete
    # A partition that was deleted after the commit was cut short stays deleted.
    deleted = deleted_partitions(
        commit, is_staged=lambda file: exists(staging / file), exists=lambda name: exists(path / name)
    )
    pairs = zip(commit.manifest.parts, commit.staged, strict=True)
    parts = [(part, staged) for part, staged in pairs if partition_holding(part.name) not in deleted]
    paths = [part.name for part, _ in parts]
    unplaced = {name: file for name, file in markers.items() if exists(staging / file)}

    flush_folder(staging, durable=durable)
    if exists(path / MANIFEST):
        (path / MANIFEST).unlink()
        flush_folder(path, durable=durable)
    # Manifests go before parts, so that no reader takes a new part for an old one of the same size.
    _remove_files(path, [name for name in unplaced if not is_type_marker(name)])
    _remove_files(path, sorted(set(obsolete) - {*paths, *markers}))
    for folder in stale_folders(obsolete, paths):
        with suppress(OSError):  # It holds another partition, or something of the user's.
            (path / folder).rmdir()

    for folder in sorted(folders_of(paths)):
        (path / folder).mkdir(exist_ok=True)
    for part, staged in parts:
        _place_part(path, staging / staged, part)
    # `_SUCCESS` is placed last, once all else is on the drive.
    del unplaced[MANIFEST]
    for name, staged in unplaced.items():
        with suppress(FileNotFoundError):  # Its partition has been deleted since the commit was cut short.
            (staging / staged).replace(path / name)
    for folder in {"", *folders_of([*paths, *obsolete])}:
        with suppress(FileNotFoundError, NotADirectoryError):
            flush_folder(path / folder, durable=durable)

    (staging / MANIFEST).replace(path / MANIFEST)
    flush_folder(path, durable=durable)
    discard(staging)
    _discard_rivals(staging, intent)


def _remove_files(path: Path, names: Iterable[str]) -> None:
    for name in names:
        if not (path / name).is_dir():  # If it is a folder, an earlier try has made it for the new parts.
            with suppress(FileNotFoundError, NotADirectoryError):
                (path / name).unlink()


def _place_part(path: Path, staged: Path, part: Part) -> None:
    try:
        staged.replace(path / part.name)
    except FileNotFoundError:
        if not _is_unchanged(path / part.name, part):  # If it is in place, an earlier try has moved it.
            raise OSError(errno.ENOENT, lost_part(part, job=staged.parent.name)) from None


def _discard_rivals(staging: Path, intent: Intent) -> None:
    """Remove the staging folders of the other jobs that can no longer commit."""
    for other in list(staging.parent.glob("[0-9a-f]" * len(staging.name) + "*")):
        # Once the whole output is replaced, no job that saw the earlier one can commit.
        if not intent.shares_table or is_abandoned(read_file(str(other / CLAIM))):
            discard(other)


def discard(staging: Path) -> None:
    """Remove a job's staging folder, if it is there."""
    with suppress(FileNotFoundError):
        # It is renamed first, so that a late attempt cannot add a file while it is being emptied.
        shutil.rmtree(staging.rename(staging.with_suffix(_GONE)))


def flush_folder(folder: Path, *, durable: bool) -> None:
    """Put a folder's names on the drive, if the output is to be durable."""
    if durable:
        flush_path(folder)


def settled_contents(path: Path) -> Contents:
    """List a locked folder, after clearing up behind any job that was killed in one of its partitions."""
    contents = contents_of(path)
    busy = contents.busy_partitions()
    if not busy:
        return contents
    for partition in busy:
        with _locked(path / partition):
            for staging in list((path / partition / STAGING).glob("[0-9a-f]*")):
                if is_abandoned(read_file(str(staging / CLAIM))):
                    discard(staging)
    return contents_of(path)


def contents_of(path: Path) -> Contents:
    """Return what an output folder holds. One that does not exist is empty."""

    def entries(folder: str) -> dict[str, bool]:
        # A link counts as a file, so that a commit never follows one out of the folder.
        with suppress(FileNotFoundError):
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in os.scandir(path / folder)}
        return {}

    return Contents(
        list(leaves(entries)),
        read=lambda name: read_file(str(path / name)),
        is_unchanged=lambda name, part: _is_unchanged(path / name, part),
    )


def _is_unchanged(path: Path, part: Part) -> bool:
    """Return whether a file has the part's size and checksum."""
    if not path.is_file() or path.stat().st_size != part.size_bytes:
        return False
    with path.open("rb") as file:
        return digest_of(file) == part.xxh3
