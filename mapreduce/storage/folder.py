"""An output folder on a file system: staged inside it, and swapped by renames.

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
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from framework.errors import DISK_FULL, TaskError
from framework.executor.context import TaskContext
from framework.home.scratch import explain_unwritable
from framework.system.durability import flush_path, flush_to_drive
from framework.system.locks import lock
from mapreduce.errors import JobFailed
from mapreduce.storage import served
from mapreduce.storage.claims import CLAIM, is_abandoned, new_claim
from mapreduce.storage.client import StorageClient
from mapreduce.storage.commits import Changes, Commit, Forecast, Refusal
from mapreduce.storage.contents import Contents
from mapreduce.storage.disk import exists, read_file
from mapreduce.storage.layout import folded, folders_of, leaves, stale_folders
from mapreduce.storage.manifest import MANIFEST, STAGING, Manifest, Part, digest_of
from mapreduce.storage.output import (
    INTENT,
    Committed,
    Intent,
    Outcome,
    Output,
    OutputRequest,
    deleted_partitions,
    lost_part,
)
from mapreduce.storage.partitions import is_type_marker, partition_holding, tables_above
from mapreduce.storage.replacing import changes_for, forecast_for

_GONE = ".gone"


@dataclass(frozen=True)
class Folder(Output):
    tag = "folder"

    path: Path
    durable: bool
    made: bool  # by this job, which then removes it if it fails
    caseless: bool = False

    @property
    def staging(self) -> Path:
        """Named after the job, so a worker that can see it shares the submitter's folder."""
        return self.path / STAGING / self.job

    @contextmanager
    def create(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        if not self._shared():
            with served.create(self.path, staged, task) as file:
                yield file
            return
        with self.errors(), (self.staging / staged).open("wb") as file:
            yield file
            self.seal(file)

    @contextmanager
    def open(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        if not self._shared():
            yield served.open_staged(self.path, staged, task)
            return
        with self.errors():
            file = (self.staging / staged).open("rb")
        with file:
            yield file

    def remove(self, staged: str, task: TaskContext) -> None:
        if self._shared():
            (self.staging / staged).unlink(missing_ok=True)
        else:
            served.remove(self.path, staged, task)

    def forecast(self, commit: Commit, task: TaskContext) -> Forecast:
        return self.foresee(commit) if self._shared() else served.forecast(self.path, commit, task)

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        return self.swap(commit) if self._shared() else served.commit(self.path, commit, task)

    def commit_on_client(self, commit: Commit, client: StorageClient) -> None:
        self.swap(commit)

    def _shared(self) -> bool:
        if os.access(self.staging, os.W_OK):
            return True
        with suppress(OSError):  # The path may mean nothing on this machine.
            if not exists(self.staging) and (manifest := contents_of(self.path).output_of(self.job)):
                raise Committed(manifest)
        return False

    def _is_mid_swap(self) -> bool:
        return exists(self.staging / INTENT) and exists(self.staging / MANIFEST)

    def seal(self, file: BinaryIO) -> None:
        file.flush()
        if self.durable:
            flush_to_drive(file.fileno())

    @contextmanager
    def errors(self, *, swapping: bool = False) -> Iterator[None]:
        try:
            with self.refusing():
                yield
        except OSError as error:
            try:
                with suppress(OSError):
                    if not self._is_mid_swap():
                        self.explain_lost_claim(contents_of(self.path))
            except Committed as committed:
                if swapping:
                    raise Committed(self.untidy(committed.manifest, str(error.strerror))) from None
                raise
            if isinstance(error, FileNotFoundError) and not os.path.exists(self.staging):
                raise self.lost_claim() from None
            if not self.durable and error.errno in DISK_FULL:  # Only an output in the scratch is not durable.
                raise TaskError(f"Job failed: {explain_unwritable(self.path, error)}") from None
            raise TaskError(f"Job failed: cannot write to {self.name}: {error.strerror}.") from None

    def foresee(self, commit: Commit) -> Forecast:
        with self.errors(), _exclusive(self.path):
            return forecast_for(commit, self.permit, self._contents_before(commit))

    def swap(self, commit: Commit) -> Manifest:
        with self.errors(swapping=True), _exclusive(self.path):
            contents = self._contents_before(commit)
            changes = changes_for(commit, self.permit, contents)
            if self.caseless:
                _check_case(commit, changes, contents)
            intent = Intent(commit, self.permit, changes)
            staged = _staged_markers(intent)
            for path, content in changes.all_markers(commit).items():
                self._stage(staged[path], content)
            self._stage("intent", msgspec.json.encode(intent))
            (self.staging / "intent").rename(self.staging / INTENT)
            _roll_forward(self.path, self.staging, intent, durable=self.durable)
            return commit.manifest

    def _contents_before(self, commit: Commit) -> Contents:
        """List the folder, for a commit that has not been made yet and whose parts are all staged."""
        contents = contents_of(self.path)
        if not exists(self.staging):
            self.explain_lost_claim(contents)
        for part, staged in zip(commit.manifest.parts, commit.staged, strict=True):
            if (self.staging / staged).stat().st_size != part.size_bytes:
                raise TaskError(f"Job failed: {part.name} was changed in {self.staging} before the commit.")
        return contents

    def _stage(self, name: str, content: bytes) -> None:
        with (self.staging / name).open("wb") as file:
            if content:  # An empty file is flushed with its folder.
                file.write(content)
                self.seal(file)

    def ignores_case(self) -> bool:
        return self.caseless

    def abandon(self, store_token: str | None = None) -> Outcome:
        fault = None
        try:
            if exists(self.path / STAGING):
                with _exclusive(self.path):
                    _discard(self.staging)
        except OSError as error:
            fault = error
        if self.made:
            with suppress(OSError):
                self.path.rmdir()
        try:
            if self._is_mid_swap():
                return self.cut_short()
            outcome, staged = self.outcome(contents_of(self.path)), exists(self.staging)
        except OSError as error:
            return self.unknown(str(error.strerror))
        if outcome.manifest or not (fault and staged):
            return outcome
        return self.unknown(str(fault.strerror))

    def path_of(self, part: Part) -> str:
        return str(self.path / part.name)


def open_folder(request: OutputRequest, path: Path) -> Folder:
    path = Path(os.path.realpath(path))
    refusal = f"Cannot write to {request.folder or repr('')}:"
    if path == Path.cwd():
        raise JobFailed(f"{refusal} that is the working folder. Name a folder for the output alone.")
    request.check_apart(str(path))
    if path.exists() and not path.is_dir():
        raise JobFailed(f"{refusal} it is a file, and the output is a folder.")
    try:
        made = [folder for folder in (path, *path.parents) if not folder.exists()]
        with _exclusive(path):
            permit = request.permit(_settled_contents(path))
            settings = request.durable, bool(made), _ignores_case(path)
            folder = Folder(request.folder, request.job, request.origin, permit, path, *settings)
            folder.staging.mkdir()
            claim = new_claim(request.job, outlives_client=request.outlives_client)
            (folder.staging / CLAIM).write_bytes(claim)
        for new in made:
            with suppress(PermissionError):  # a folder may be writable and not readable
                _flush(new.parent, request.durable)
    except OSError as error:
        raise JobFailed(f"{refusal} {error.strerror}.") from None
    return folder


def _ignores_case(path: Path) -> bool:
    return exists(path / STAGING.upper())


def _check_case(commit: Commit, changes: Changes, contents: Contents) -> None:
    paths = {*commit.paths(), *(set(contents.leaves) - set(changes.obsolete))}
    seen: dict[str, str] = {}
    for name in sorted(paths | folders_of(paths)):
        if (other := seen.setdefault(folded(name), name)) != name:
            raise Refusal(f"its disk cannot tell {other} from {name}")


@contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    """Lock the folder, and any table above it that a job is writing."""
    with ExitStack() as locks:
        for table, _ in reversed(list(tables_above(str(path)))):
            if os.access(Path(table, STAGING), os.W_OK):
                locks.enter_context(_locked(Path(table)))
        locks.enter_context(_locked(path))
        yield


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Lock the folder, and finish any swap that was cut short."""
    temporary, tries = path / STAGING, 100
    while True:
        try:
            temporary.mkdir(parents=True, exist_ok=True)
            held = lock(temporary / ".lock")
        except FileNotFoundError:  # the last holder has just tidied up, or nothing can be made here
            if not (tries := tries - 1):
                raise
            continue
        if os.fstat(held.fileno()).st_nlink:
            break
        held.close()
    with held:
        try:
            for staging in [temporary / name for name in os.listdir(temporary)]:
                if staging.suffix != _GONE and exists(staging / INTENT):
                    intent = msgspec.json.decode((staging / INTENT).read_bytes(), type=Intent)
                    _roll_forward(path, staging, intent)
            yield
        finally:
            (temporary / ".lock").unlink(missing_ok=True)
            with suppress(OSError):  # other jobs are staging here
                temporary.rmdir()


def _staged_markers(intent: Intent) -> dict[str, str]:
    """Return the name under which each marker is staged, by its path, in the order of writing."""
    commit = intent.commit
    if not intent.changes:  # An earlier release began this swap.
        carrier = {commit.manifest.old_carrier(): "carrier"} if commit.empty_table else {}
        return carrier | {MANIFEST: MANIFEST}
    # Not by their own names, since DuckDB would read a staged file whose name ended in .parquet.
    staged = {path: f"marker-{number}" for number, path in enumerate(intent.changes.all_markers(commit))}
    return staged | {MANIFEST: MANIFEST}


def _roll_forward(path: Path, staging: Path, intent: Intent, *, durable: bool = True) -> None:
    """Carry out an intent. Every step can be repeated."""
    if not exists(staging / MANIFEST):  # it is in place, and later jobs may be staging here by now
        with suppress(OSError):
            _discard(staging)
        return
    commit, markers = intent.commit, _staged_markers(intent)
    obsolete = intent.changes.obsolete if intent.changes else intent.obsolete
    deleted = deleted_partitions(
        commit, lambda file: exists(staging / file), lambda name: exists(path / name)
    )
    paths = [name for name in commit.paths() if partition_holding(name) not in deleted]
    unplaced = {name: file for name, file in markers.items() if exists(staging / file)}
    _flush(staging, durable)
    if exists(path / MANIFEST):
        (path / MANIFEST).unlink()
        _flush(path, durable)
    # Manifests go before parts, so that no reader takes a new part for an old one of the same size.
    manifests = [name for name in unplaced if not is_type_marker(name)]
    for name in (*manifests, *sorted(set(obsolete) - {*paths, *markers})):
        if not (path / name).is_dir():  # If it is one, an earlier try has made it for the new parts.
            with suppress(FileNotFoundError, NotADirectoryError):
                (path / name).unlink()
    for folder in stale_folders(obsolete, paths):
        with suppress(OSError):  # It holds another partition, or something of the user's.
            (path / folder).rmdir()
    for folder in sorted(folders_of(paths)):
        (path / folder).mkdir(exist_ok=True)
    for part, staged in zip(commit.manifest.parts, commit.staged, strict=True):
        if partition_holding(part.name) in deleted:
            continue
        try:
            (staging / staged).replace(path / part.name)
        except FileNotFoundError:
            if not _unchanged(path / part.name, part):  # If it is in place, an earlier try has moved it.
                raise OSError(errno.ENOENT, lost_part(part, staging.name)) from None
    del unplaced[MANIFEST]
    for name, staged in unplaced.items():
        with suppress(FileNotFoundError):  # Its partition has been deleted since the swap was cut short.
            (staging / staged).replace(path / name)
    for folder in {"", *folders_of([*paths, *obsolete])}:
        with suppress(FileNotFoundError, NotADirectoryError):
            _flush(path / folder, durable)
    (staging / MANIFEST).replace(path / MANIFEST)
    _flush(path, durable)
    _discard(staging)
    for other in list(staging.parent.glob("[0-9a-f]" * len(staging.name) + "*")):
        # Once the whole output is replaced, no job that saw the earlier one can commit.
        if not intent.shares_table or is_abandoned(read_file(str(other / CLAIM))):
            _discard(other)


def _discard(staging: Path) -> None:
    with suppress(FileNotFoundError):
        # Renamed first, so that a late attempt cannot add a file while it is being emptied.
        shutil.rmtree(staging.rename(staging.with_suffix(_GONE)))


def _flush(folder: Path, wanted: bool) -> None:
    if wanted:
        flush_path(folder)


def _settled_contents(path: Path) -> Contents:
    """List a locked folder, after clearing up behind any job that was killed in one of its partitions."""
    if not (busy := (contents := contents_of(path)).busy_partitions()):
        return contents
    for partition in busy:
        with _locked(path / partition):
            for staging in list((path / partition / STAGING).glob("[0-9a-f]*")):
                if is_abandoned(read_file(str(staging / CLAIM))):
                    _discard(staging)
    return contents_of(path)


def contents_of(path: Path) -> Contents:
    def entries(folder: str) -> dict[str, bool]:
        # A link counts as a file, so that a commit never follows one out of the folder.
        with suppress(FileNotFoundError):
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in os.scandir(path / folder)}
        return {}

    return Contents(
        list(leaves(entries)),
        read=lambda name: read_file(str(path / name)),
        is_unchanged=lambda name, part: _unchanged(path / name, part),
    )


def _unchanged(path: Path, part: Part) -> bool:
    if not path.is_file() or path.stat().st_size != part.size_bytes:
        return False
    with path.open("rb") as file:
        return digest_of(file) == part.xxh3
