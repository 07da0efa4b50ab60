"""An output folder on a file system: staged inside it, swapped by renames, mended if that is cut short."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec
from xxhash import xxh3_64

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.locks import lock
from mapreduce.errors import JobFailed
from mapreduce.files import served
from mapreduce.files.output import (
    INTENT,
    MANIFEST,
    STAGING,
    Commit,
    CommitCutShort,
    Committed,
    Manifest,
    Output,
    Part,
    Request,
    check_apart,
    check_replaceable,
)


class _Intent(msgspec.Struct):
    """Once this is on disk the commit is decided, and whoever finds it carries it through."""

    commit: Commit
    obsolete: tuple[str, ...]


@dataclass(frozen=True)
class Folder(Output):
    path: Path
    durable: bool
    made: bool  # by this job, which then removes it if it fails

    @property
    def staging(self) -> Path:
        """Named after the job, so a worker that can see it shares the submitter's folder."""
        return self.path / STAGING / self.job

    @contextmanager
    def create(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        if not self._shared():
            with served.create(staged, task) as file:
                yield file
            return
        with self.errors(), (self.staging / staged).open("wb") as file:
            yield file
            self.seal(file)

    @contextmanager
    def open(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        if not self._shared():
            yield served.open_staged(staged, task)
            return
        with self.errors():
            file = (self.staging / staged).open("rb")
        with file:
            yield file

    def remove(self, staged: str, task: TaskContext) -> None:
        if self._shared():
            (self.staging / staged).unlink(missing_ok=True)
        else:
            served.remove(staged, task)

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        return self.swap(commit) if self._shared() else served.commit(commit, task)

    def _shared(self) -> bool:
        if os.access(self.staging, os.W_OK):
            return True
        self._check_not_committed()
        return False

    def _check_not_committed(self) -> None:
        if (present := _read_manifest(self.path)) and present.job == self.job:
            raise Committed(present)

    def seal(self, file: BinaryIO) -> None:
        file.flush()
        if self.durable:
            os.fsync(file.fileno())

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._check_not_committed()
            self.check_turn(_read_manifest(self.path))
            raise TaskError(f"Job failed: cannot write to {self.name}: {error.strerror}.") from None

    def swap(self, commit: Commit) -> Manifest:
        with self.errors(), _exclusive(self.path):
            present = _read_manifest(self.path)
            if present and present.job == self.job:
                return present
            self.check_turn(present)
            obsolete = tuple(part.name for part in present.parts) if present else ()
            for part, staged in zip(commit.manifest.parts, commit.staged, strict=True):
                if (self.staging / staged).stat().st_size != part.size_bytes:
                    raise TaskError(
                        f"Job failed: {part.name} was changed in {self.staging} before the commit."
                    )
                if part.name not in obsolete and os.path.lexists(self.path / part.name):
                    raise TaskError(
                        f"Job failed: {part.name} has appeared in {self.name}, and no job wrote it."
                    )
            intent = _Intent(commit, obsolete)
            for name, content in (
                (MANIFEST, commit.manifest.encode()),
                ("intent", msgspec.json.encode(intent)),
            ):
                with (self.staging / name).open("wb") as file:
                    file.write(content)
                    self.seal(file)
            (self.staging / "intent").rename(self.staging / INTENT)
            _carry_through(self.path, self.staging, intent, durable=self.durable)
            return commit.manifest

    def abandon(self, store_token: str | None = None) -> Manifest | None:
        with suppress(OSError):
            if (self.path / STAGING).exists():
                with _exclusive(self.path):
                    _discard(self.staging)
            if self.made:
                self.path.rmdir()
        present = _read_manifest(self.path)
        if not present and (self.staging / INTENT).exists():
            raise CommitCutShort
        return present if present and present.job == self.job else None

    def path_of(self, part: Part) -> str:
        return str(self.path / part.name)


def open_folder(request: Request, path: Path) -> Folder:
    path = Path(os.path.realpath(path))
    refusal = f"Cannot write to {request.folder or repr('')}:"
    if path == Path.cwd():
        raise JobFailed(f"{refusal} that is the working folder. Name a folder for the output alone.")
    check_apart(request, str(path))
    if path.exists() and not path.is_dir():
        raise JobFailed(f"{refusal} it is a file, and the output is a folder.")
    try:
        made = not path.exists()
        with _exclusive(path):
            present = _read_manifest(path)
            check_replaceable(request, os.listdir(path), present, lambda part: _unchanged(path, part))
            replaces = present.job if present else None
            folder = Folder(
                request.folder, request.job, request.origin, replaces, path, request.durable, made
            )
            folder.staging.mkdir()
    except OSError as error:
        raise JobFailed(f"{refusal} {error.strerror}.") from None
    return folder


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
            for intent in temporary.glob(f"*/{INTENT}"):
                _carry_through(path, intent.parent, msgspec.json.decode(intent.read_bytes(), type=_Intent))
            yield
        finally:
            (temporary / ".lock").unlink(missing_ok=True)
            with suppress(OSError):  # other jobs are staging here
                temporary.rmdir()


def _carry_through(path: Path, staging: Path, intent: _Intent, *, durable: bool = True) -> None:
    """Every step can be repeated. The manifest is absent for as long as the parts are a mixture."""
    parts = intent.commit.manifest.parts
    if (staging / MANIFEST).exists():
        _sync(staging, durable)
        (path / MANIFEST).unlink(missing_ok=True)
        for name in set(intent.obsolete) - {part.name for part in parts}:
            (path / name).unlink(missing_ok=True)
        for part, staged in zip(parts, intent.commit.staged, strict=True):
            with suppress(FileNotFoundError):
                (staging / staged).replace(path / part.name)
        _sync(path, durable)
        (staging / MANIFEST).replace(path / MANIFEST)
        _sync(path, durable)
    # Any other job that is staging here saw an earlier run, so it can no longer commit.
    for other in list(staging.parent.glob("[0-9a-f]" * len(staging.name) + "*")):
        _discard(other)


def _discard(staging: Path) -> None:
    with suppress(OSError):
        # Renamed first, so that a late attempt cannot add a file while it is being emptied.
        staging = staging.rename(staging.with_suffix(".gone"))
    shutil.rmtree(staging, ignore_errors=True)


def _sync(folder: Path, wanted: bool) -> None:
    if wanted:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _read_manifest(path: Path) -> Manifest | None:
    try:
        return Manifest.decode((path / MANIFEST).read_bytes())
    except OSError:
        return None


def _unchanged(folder: Path, part: Part) -> bool:
    path, digest = folder / part.name, xxh3_64()
    if not path.is_file() or path.stat().st_size != part.size_bytes:
        return False
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest() == part.xxh3
