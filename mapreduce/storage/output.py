"""What every kind of output folder has in common: how it is asked for, written and committed.

A job first **claims** its folder, which gives it an `Output`. Its tasks write **staged** files, which readers
do not see. The commit puts those in place with a **manifest**: the list of the parts, normally in `_SUCCESS`.

The claim comes with a **permit**, which says what the job may replace there. A job is **overtaken** if
another has committed to the folder since then. A **partition** here is a Hive folder.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.errors import JobFailed
from mapreduce.frozen import frozen
from mapreduce.storage.client import StorageClient
from mapreduce.storage.commits import (
    Changes,
    Commit,
    Forecast,
    Overtaken,
    Overwrite,
    Permit,
    Refusal,
    Siblings,
)
from mapreduce.storage.contents import Contents
from mapreduce.storage.inputs import is_within
from mapreduce.storage.manifest import MANIFEST, STAGING, Manifest, Origin, Part
from mapreduce.storage.partitions import partition_holding
from mapreduce.storage.replacing import permit_for

INTENT = "commit.json"


class Intent(Struct):
    """A commit, written down so that anyone can carry it out."""

    commit: Commit
    permit: Permit | None = None  # what the job may replace
    changes: Changes | None = None  # In a bucket they are decided later, by the permit.
    obsolete: tuple[str, ...] = ()  # the files to remove, in an old release's intent, which has no permit

    @property
    def shares_table(self) -> bool:
        """Whether other jobs that are staging in the folder may still commit after this one."""
        return bool(self.permit and self.permit.overwrite == "partitions")


class Committed(BaseException):
    """Ends a task that has found its job's output in place already, and carries that output's manifest.

    It happens when the job had committed under a master that has since gone.
    """

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest


class Outcome(NamedTuple):
    """What a job that was abandoned has done to its folder."""

    manifest: Manifest | None  # if it had committed after all
    account: str = ""  # otherwise, what to tell the user


@frozen
class OutputRequest:
    """Holds all that a client knows of an output folder when it claims it on a disk, URL or the store."""

    folder: str  # as the submitter wrote it
    job: str
    origin: Origin
    overwrite: Overwrite = False
    partition_by: Sequence[str] = ()
    inputs: Collection[str] = ()  # the files and folders that the job's input patterns matched
    durable: bool = True  # whether the output must outlast a power cut
    outlives_client: bool = False  # whether the job can go on after its client has ended
    siblings: Siblings | None = None  # the table's other partitions, if the folder is one partition of it

    def check_apart(self, location: str) -> None:
        """Raise JobFailed if the folder, which is at `location`, is, holds or lies inside the input."""
        for root in self.inputs:
            if is_within(location, root) or is_within(root, location):
                problem = f"it overlaps the input, {root}. Choose a folder outside it."
                raise JobFailed(f"Cannot write to {self.folder}: {problem}")

    def permit(self, contents: Contents) -> Permit:
        """Return what the job may replace among these contents.

        Raises JobFailed if it may not use the folder.
        """
        with self.refusing():
            permit = permit_for(contents, self.origin, self.overwrite, self.partition_by)
        return replace(permit, siblings=self.siblings)

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Turn a Refusal into the JobFailed that the submitter sees."""
        try:
            yield
        except Refusal as refusal:
            raise JobFailed(f"Cannot write to {self.folder}: {refusal}.") from None


@dataclass(frozen=True)
class Output(ABC):
    """One job's claim on a folder. The job's descriptor stores its fields, so they keep their names."""

    tag: ClassVar[str]  # what the descriptor calls this kind

    name: str
    job: str
    origin: Origin
    permit: Permit

    @abstractmethod
    def create(self, staged: str, task: TaskContext) -> AbstractContextManager[BinaryIO]:
        """Open a new staged file, which readers will not see unless it is committed. May raise Committed."""

    @abstractmethod
    def open(self, staged: str, task: TaskContext) -> AbstractContextManager[BinaryIO]:
        """Read a staged file from its start, such as a checkpoint. May raise Committed."""

    @abstractmethod
    def remove(self, staged: str, task: TaskContext) -> None:
        """Delete a staged file if it is there. Those that are left vanish at the commit."""

    @abstractmethod
    def forecast(self, commit: Commit, task: TaskContext) -> Forecast:
        """Make the checks of a commit and change nothing. Raises TaskError, or Committed."""

    @abstractmethod
    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        """Put the staged parts in place, and return the manifest that is then there.

        It is safe to repeat, so the manifest may be an earlier attempt's.
        """

    @abstractmethod
    def commit_on_client(self, commit: Commit, client: StorageClient) -> None:
        """Make a commit that has no parts, and so needs no task."""

    @abstractmethod
    def abandon(self, store_token: str | None = None) -> Outcome:
        """Prevent the commit and remove what is staged, or finish it if it has begun. It runs on a client."""

    @abstractmethod
    def path_of(self, part: Part) -> str:
        """Return the path or URL at which a committed part can be read."""

    def ignores_case(self) -> bool:
        """Return whether names that differ only in case or in accents' encoding are one file there."""
        return False

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Turn a Refusal into the TaskError that fails the job."""
        try:
            yield
        except Overtaken as rival:
            raise TaskError(
                f"Job failed: job {rival} has written {self.name} since this one began."
            ) from None
        except Refusal as refusal:
            raise TaskError(f"Job failed: cannot write to {self.name}: {refusal}.") from None

    def explain_lost_claim(self, contents: Contents) -> None:
        """Raise Committed or TaskError if the folder shows why the job's staged files have gone."""
        if manifest := contents.output_of(self.job):
            raise Committed(manifest)
        if job := self.permit.overtaken_by(contents):
            with self.refusing():
                raise Overtaken(job)

    def lost_claim(self) -> TaskError:
        """Return the error for a job whose staged files have gone, if nothing shows why."""
        return TaskError(
            f"Job failed: cannot write to {self.name}: this job's files in {STAGING} have been removed, "
            "as they are when another job replaces the whole folder."
        )

    def outcome(self, contents: Contents) -> Outcome:
        """Say what the job has done to the folder, now that it can no longer commit."""
        if manifest := contents.output_of(self.job):
            return Outcome(manifest)
        if job := self.permit.overtaken_by(contents):  # That job may have replaced this one's output.
            return Outcome(None, f"{self.name} holds the output of job {job}.")
        return Outcome(None, f"Nothing was written to {self.name}.")

    def cut_short(self) -> Outcome:
        """Return the outcome of a commit that has begun and could not be finished."""
        remedy = "The new parts are kept, and the next run into that folder finishes it."
        return Outcome(None, f"The commit to {self.name} is incomplete. {remedy}")

    def unknown(self, reason: str) -> Outcome:
        """Return the outcome for a folder that could not be examined."""
        doubt = f"It is not known whether the job has written {self.name}: {reason.rstrip('.')}."
        return Outcome(None, f"{doubt} If it has, the {MANIFEST} there names job {self.job}.")

    def untidy(self, manifest: Manifest, reason: str) -> Manifest:
        """Return the manifest, with a note that `_temporary` could not be cleaned up."""
        note = f"The output is complete, but {STAGING} in {self.name} could not be cleaned up: {reason}."
        return replace(manifest, notes=(note, *manifest.notes))


def lost_part(part: Part, job: str) -> str:
    """Say that a commit which was cut short cannot be finished, and what to do."""
    return (
        f"the staged {part.name} of job {job} is lost, so its commit cannot be finished. "
        f"Remove that folder's {STAGING}, and run the job again"
    )


def deleted_partitions(
    commit: Commit, is_staged: Callable[[str], bool], exists: Callable[[str], bool]
) -> set[str]:
    """Return the partitions that a commit had begun to place, and were deleted after it was cut short."""
    moved = (
        path for path, staged in zip(commit.paths(), commit.staged, strict=True) if not is_staged(staged)
    )
    return {
        partition for partition in set(map(partition_holding, moved)) if partition and not exists(partition)
    }
