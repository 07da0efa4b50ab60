"""Stages, commits and abandons a job's output in a folder on a disk.

A job claims the folder by making its staging folder, `_temporary/JOB`, where its tasks write parts that
readers do not see. Its permit says what it may replace. The commit, or swap, takes the folder's lock, writes
down its intent and then renames the parts into place. `Committed` is raised when a task finds that its job's
output is in place already. `folder_commit` has the protocol.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from framework.errors import DISK_FULL, TaskError
from framework.executor.context import TaskContext
from framework.home.scratch import explain_unwritable
from framework.system.durability import flush_to_drive
from mapreduce.errors import JobFailed
from mapreduce.storage import served
from mapreduce.storage.claims import CLAIM, new_claim
from mapreduce.storage.client import StorageClient
from mapreduce.storage.commits import Changes, Commit, Forecast, Refusal
from mapreduce.storage.contents import Contents
from mapreduce.storage.disk import exists
from mapreduce.storage.folder_commit import (
    contents_of,
    discard,
    exclusive,
    flush_folder,
    roll_forward,
    settled_contents,
    staged_markers,
)
from mapreduce.storage.layout import folded, folders_of
from mapreduce.storage.manifest import MANIFEST, STAGING, Manifest, Part
from mapreduce.storage.output import INTENT, Committed, Intent, Outcome, Output, OutputRequest
from mapreduce.storage.replacing import changes_for, forecast_for


@dataclass(frozen=True)
class Folder(Output):
    """A job's claim on an output folder on the submitter's disk.

    A task that cannot see the folder has the client do the work, through `served`.
    """

    tag = "folder"

    path: Path
    durable: bool  # whether its files are flushed to the drive
    made: bool  # whether this job made the folder, and so removes it if it fails
    caseless: bool = False  # whether its disk takes `a` and `A` for one name

    @property
    def staging(self) -> Path:
        """The folder of the job's staged files.

        It is named after the job, so a worker that can see it shares the submitter's folder.
        """
        return self.path / STAGING / self.job

    @contextmanager
    def create(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        """Give a new staged file to write."""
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
        """Make a commit's checks and return what it would find, without making the commit."""
        return self.foresee(commit) if self._shared() else served.forecast(self.path, commit, task)

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        return self.swap(commit) if self._shared() else served.commit(self.path, commit, task)

    def commit_on_client(self, commit: Commit, client: StorageClient) -> None:
        """Make a commit that has no parts, and so needs no task."""
        self.swap(commit)

    def _shared(self) -> bool:
        """Return whether this process can write the staging folder. Raises Committed if the job is done."""
        if os.access(self.staging, os.W_OK):
            return True
        with suppress(OSError):  # The path may mean nothing on this machine.
            if not exists(self.staging) and (manifest := contents_of(self.path).output_of(self.job)):
                raise Committed(manifest)
        return False

    def _is_mid_swap(self) -> bool:
        """Return whether the job's commit has begun and has not ended."""
        return exists(self.staging / INTENT) and exists(self.staging / MANIFEST)

    def seal(self, file: BinaryIO) -> None:
        """Flush a staged file that is complete, as far as the drive if the output is durable."""
        file.flush()
        if self.durable:
            flush_to_drive(file.fileno())

    @contextmanager
    def errors(self, *, swapping: bool = False) -> Iterator[None]:
        """Turn an OSError or a refusal into a TaskError that explains it, or into Committed.

        `swapping` says that the commit is being made, so an error after its end only adds a note that
        `_temporary` could not be cleaned up.
        """
        try:
            with self.refusing():
                yield
        except OSError as error:
            try:
                with suppress(OSError):
                    # The cause may be that this job has committed, or that another job has.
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
        """Make a commit's checks in this process, which sees the folder, and return what it would find."""
        with self.errors(), exclusive(self.path):
            return forecast_for(commit, self.permit, self._contents_before(commit))

    def swap(self, commit: Commit) -> Manifest:
        """Make the commit in this process, which sees the folder."""
        with self.errors(swapping=True), exclusive(self.path):
            contents = self._contents_before(commit)
            changes = changes_for(commit, self.permit, contents)
            if self.caseless:
                _check_case(commit, changes, contents)
            intent = Intent(commit, self.permit, changes)
            staged = staged_markers(intent)
            for path, content in changes.all_markers(commit).items():
                self._stage(staged[path], content)
            # The intent gets its real name only once it is whole, since whoever finds it carries it out.
            self._stage("intent", msgspec.json.encode(intent))
            (self.staging / "intent").rename(self.staging / INTENT)
            roll_forward(self.path, self.staging, intent, durable=self.durable)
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
        """Prevent the commit or finish it if it has begun, and say which. It runs on a client."""
        fault = None
        try:
            # Taking the lock finishes any commit that has begun, this job's too.
            if exists(self.path / STAGING):
                with exclusive(self.path):
                    discard(self.staging)
        except OSError as error:
            fault = error
        if self.made:
            with suppress(OSError):
                self.path.rmdir()
        try:
            if self._is_mid_swap():
                return self.cut_short()
            outcome = self.outcome(contents_of(self.path))
            is_still_staged = exists(self.staging)
        except OSError as error:
            return self.unknown(str(error.strerror))
        if fault and is_still_staged and not outcome.manifest:  # A task could yet commit what is staged.
            return self.unknown(str(fault.strerror))
        return outcome

    def path_of(self, part: Part) -> str:
        return str(self.path / part.name)


def open_folder(request: OutputRequest, path: Path) -> Folder:
    """Check the folder at `path`, and make the job's staging folder in it. Raises JobFailed."""
    path = Path(os.path.realpath(path))
    refusal = f"Cannot write to {request.folder or repr('')}:"
    if path == Path.cwd():
        raise JobFailed(f"{refusal} that is the working folder. Name a folder for the output alone.")
    request.check_apart(str(path))
    if path.exists() and not path.is_dir():
        raise JobFailed(f"{refusal} it is a file, and the output is a folder.")
    try:
        made = [folder for folder in (path, *path.parents) if not folder.exists()]
        with exclusive(path):
            permit = request.permit(settled_contents(path))
            folder = Folder(
                name=request.folder,
                job=request.job,
                origin=request.origin,
                permit=permit,
                path=path,
                durable=request.durable,
                made=bool(made),
                caseless=_ignores_case(path),
            )
            folder.staging.mkdir()
            claim = new_claim(request.job, outlives_client=request.outlives_client)
            (folder.staging / CLAIM).write_bytes(claim)
        for new in made:
            with suppress(PermissionError):  # A folder may be writable and not readable.
                flush_folder(new.parent, durable=request.durable)
    except OSError as error:
        raise JobFailed(f"{refusal} {error.strerror}.") from None
    return folder


def _ignores_case(path: Path) -> bool:
    """Return whether a folder's disk ignores case. The folder must be locked, so that it has `_temporary`."""
    return exists(path / STAGING.upper())


def _check_case(commit: Commit, changes: Changes, contents: Contents) -> None:
    """Refuse a commit that would leave two names which a caseless disk takes for one."""
    paths = {*commit.paths(), *(set(contents.leaves) - set(changes.obsolete))}
    seen: dict[str, str] = {}
    for name in sorted(paths | folders_of(paths)):
        other = seen.setdefault(folded(name), name)
        if other != name:
            raise Refusal(f"its disk cannot tell {other} from {name}")
