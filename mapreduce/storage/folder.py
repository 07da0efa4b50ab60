"""An output folder on a file system: staged inside it, and swapped by renames.

1. Only the holder of `_temporary/.lock` changes the folder. One that stalls keeps the lock.
2. Nothing changes before the job's intent, and all that it names, is on the drive. From then on the commit
   is never undone: whoever takes the lock rolls it forward first.
3. The old manifest goes first and the new one comes last, so in between readers refuse the folder.
4. A job is abandoned under the lock, by taking its staging folder away, so it cannot commit afterwards.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from framework.durability import flush_path, flush_to_drive
from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.locks import lock
from mapreduce.errors import JobFailed
from mapreduce.storage import served
from mapreduce.storage.layout import folded, folders_of, leaves, stale_folders
from mapreduce.storage.manifest import MANIFEST, STAGING, Manifest, Part, digest_of, find_manifest
from mapreduce.storage.output import INTENT, Commit, Committed, Intent, Outcome, Output, OutputRequest
from mapreduce.storage.walk import exists, names_in, read_file

_GONE = ".gone"
_CARRIER = "carrier"  # DuckDB would read a staged file whose name ended in .parquet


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

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        return self.swap(commit) if self._shared() else served.commit(self.path, commit, task)

    def _shared(self) -> bool:
        if os.access(self.staging, os.W_OK):
            return True
        self._check_not_committed()
        return False

    def _check_not_committed(self) -> None:
        if (present := self._visible_manifest()) and present.job == self.job:
            raise Committed(present)

    def _visible_manifest(self) -> Manifest | None:
        with suppress(OSError):  # the path may mean nothing on this machine
            return _read_manifest(self.path)
        return None

    def seal(self, file: BinaryIO) -> None:
        file.flush()
        if self.durable:
            flush_to_drive(file.fileno())

    @contextmanager
    def errors(self, *, swapping: bool = False) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if (present := self._visible_manifest()) and present.job == self.job:
                raise Committed(self.untidy(present, str(error.strerror)) if swapping else present) from None
            self.check_turn(present)
            raise TaskError(f"Job failed: cannot write to {self.name}: {error.strerror}.") from None

    def swap(self, commit: Commit) -> Manifest:
        with self.errors(swapping=True), _exclusive(self.path):
            present = _read_manifest(self.path)
            if present and present.job == self.job:
                return present
            self.check_turn(present)
            for part, staged in zip(commit.manifest.parts, commit.staged, strict=True):
                if (self.staging / staged).stat().st_size != part.size_bytes:
                    raise TaskError(
                        f"Job failed: {part.name} was changed in {self.staging} before the commit."
                    )
            intent = self.intent(commit, present, list(_leaves(self.path)))
            if self.caseless:
                self._check_case(commit)
            *carried, marker = commit.manifest.files(commit.empty_table).values()
            files = {_CARRIER: carried[0]} if carried else {}
            for name, content in (files | {MANIFEST: marker, "intent": msgspec.json.encode(intent)}).items():
                with (self.staging / name).open("wb") as file:
                    file.write(content)
                    self.seal(file)
            (self.staging / "intent").rename(self.staging / INTENT)
            _roll_forward(self.path, self.staging, intent, durable=self.durable)
            return commit.manifest

    def ignores_case(self) -> bool:
        return self.caseless

    def _check_case(self, commit: Commit) -> None:
        seen: dict[str, str] = {}
        for name in commit.paths():
            if (other := seen.setdefault(folded(name), name)) != name:
                raise TaskError(f"Job failed: the disk of {self.name} cannot tell {other} from {name}.")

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
            decided, staged = exists(self.staging / INTENT), exists(self.staging)
            outcome = self.outcome(_read_manifest(self.path))
        except OSError as error:
            return self.unknown(str(error.strerror))
        if outcome.manifest or not (fault and staged):
            return outcome
        return self.cut_short() if decided else self.unknown(str(fault.strerror))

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
            present = _read_manifest(path)
            request.check_replaceable(_leaves(path), present, lambda part: _unchanged(path, part))
            replaces = present.job if present else None
            settings = request.durable, bool(made), _ignores_case(path)
            folder = Folder(request.folder, request.job, request.origin, replaces, path, *settings)
            folder.staging.mkdir()
        for new in made:
            with suppress(PermissionError):  # a folder may be writable and not readable
                _flush(new.parent, request.durable)
    except OSError as error:
        raise JobFailed(f"{refusal} {error.strerror}.") from None
    return folder


def _ignores_case(path: Path) -> bool:
    return exists(path / STAGING.upper())


@contextmanager
def _exclusive(path: Path) -> Iterator[None]:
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


def _roll_forward(path: Path, staging: Path, intent: Intent, *, durable: bool = True) -> None:
    """Every step can be repeated."""
    commit, paths = intent.commit, intent.commit.paths()
    if not exists(staging / MANIFEST):  # it is in place, and later jobs may be staging here by now
        with suppress(OSError):
            _discard(staging)
        return
    _flush(staging, durable)
    if exists(path / MANIFEST):
        (path / MANIFEST).unlink()
        _flush(path, durable)
    for name in set(intent.obsolete) - set(paths):
        if not (path / name).is_dir():  # If it is one, an earlier try has made it for the new parts.
            with suppress(FileNotFoundError, NotADirectoryError):
                (path / name).unlink()
    for folder in stale_folders(intent.obsolete, paths):
        with suppress(OSError):  # It holds something of the user's.
            (path / folder).rmdir()
    for folder in sorted(folders_of(paths)):
        (path / folder).mkdir(exist_ok=True)
    for part, staged in zip(commit.manifest.parts, commit.staged, strict=True):
        try:
            (staging / staged).replace(path / part.name)
        except FileNotFoundError:
            if not _unchanged(path, part):  # If it is in place, an earlier try has moved it.
                lost = f"the staged {part.name} of job {staging.name} is lost. Empty the folder"
                raise OSError(errno.ENOENT, lost) from None
    if exists(staging / _CARRIER):
        (staging / _CARRIER).replace(path / commit.manifest.carrier())
    for folder in {"", *folders_of([*paths, *intent.obsolete])}:
        with suppress(FileNotFoundError, NotADirectoryError):
            _flush(path / folder, durable)
    (staging / MANIFEST).replace(path / MANIFEST)
    _flush(path, durable)
    # Any other job that is staging here saw an earlier run, so it can no longer commit.
    for other in list(staging.parent.glob("[0-9a-f]" * len(staging.name) + "*")):
        _discard(other)


def _discard(staging: Path) -> None:
    with suppress(FileNotFoundError):
        # Renamed first, so that a late attempt cannot add a file while it is being emptied.
        shutil.rmtree(staging.rename(staging.with_suffix(_GONE)))


def _flush(folder: Path, wanted: bool) -> None:
    if wanted:
        flush_path(folder)


def _read_manifest(path: Path) -> Manifest | None:
    return Manifest.decode(find_manifest(str(path), read_file, names_in) or b"")


def _leaves(path: Path) -> Iterator[str]:
    """A link counts as a file, so that a commit never follows one out of the folder."""

    def entries(folder: str) -> dict[str, bool]:
        return {entry.name: entry.is_dir(follow_symlinks=False) for entry in os.scandir(path / folder)}

    return leaves(entries)


def _unchanged(folder: Path, part: Part) -> bool:
    if not (path := folder / part.name).is_file() or path.stat().st_size != part.size_bytes:
        return False
    with path.open("rb") as file:
        return digest_of(file) == part.xxh3
