"""The interface by which a job writes an output folder, whether on a disk, behind a URL or in the store.

1. The client **claims** the folder with an `OutputRequest`, and gets an `Output`. That holds the job's
   **permit**, which says what it may replace there.
2. Tasks write their parts as **staged** files in `_temporary/JOB`, where readers do not look.
3. One task **commits**: it writes down its `Intent`, moves the parts into place, and writes the manifest.
4. If the job fails or is cancelled, the client **abandons** it, and tells the user the `Outcome`.

A job is **overtaken** if another commits to the folder between its claim and its commit. A commit is **cut
short** if it stops after writing its intent, and the next job in that folder then finishes it. A partition
here is a Hive folder.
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

INTENT = "commit.json"  # the name of the staged file that holds an Intent


class Committed(BaseException):
    """Ends a task that finds that its job has committed already, and carries the output's manifest.

    That happens when the job committed under one master, and the next master runs the task again.
    """

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest


class Outcome(NamedTuple):
    """What an abandoned job has done to its folder."""

    manifest: Manifest | None  # that of its output, if it had committed after all
    account: str = ""  # If it had not, this tells the user what the folder holds.


@frozen
class OutputRequest:
    """What a client asks for when it claims an output folder."""

    folder: str  # as the submitter wrote it
    job: str
    origin: Origin  # the job's input and code
    overwrite: Overwrite = False
    partition_by: Sequence[str] = ()
    inputs: Collection[str] = ()  # the files and folders that the job's input patterns matched
    durable: bool = True  # whether the output must outlast a power cut
    outlives_client: bool = False  # whether the job can go on after its client has ended
    siblings: Siblings | None = None  # the table's other partitions, if the folder is one partition of it

    def check_apart(self, location: str) -> None:
        """Raise JobFailed if the folder overlaps an input. `location` is its full path or URL."""
        with self.refusing():
            for root in self.inputs:
                if is_within(location, root) or is_within(root, location):
                    raise Refusal(f"it overlaps the input, {root}. Choose a folder outside it")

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
    """One job's claim on a folder. Each kind of place has a subclass.

    The job's descriptor stores these fields by name, so they cannot be renamed.
    """

    tag: ClassVar[str]  # what the descriptor calls the subclass

    name: str  # the folder, as messages name it
    job: str
    origin: Origin  # the job's input and code
    permit: Permit

    # Staging. Each method takes the name of a staged file.

    @abstractmethod
    def create(self, staged: str, task: TaskContext) -> AbstractContextManager[BinaryIO]:
        """Open a new staged file, which readers will not see unless it is committed. May raise Committed."""

    @abstractmethod
    def open(self, staged: str, task: TaskContext) -> AbstractContextManager[BinaryIO]:
        """Read a staged file from its start, such as a checkpoint. May raise Committed."""

    @abstractmethod
    def remove(self, staged: str, task: TaskContext) -> None:
        """Delete a staged file if it is there. The commit deletes any that are left."""

    def ignores_case(self) -> bool:
        """Return whether names that differ only in case or in accents' encoding are one file there."""
        return False

    # Committing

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
    def path_of(self, part: Part) -> str:
        """Return the path or URL at which a committed part can be read."""

    def untidy(self, manifest: Manifest, reason: str) -> Manifest:
        """Return the manifest, with a note that `_temporary` could not be cleaned up after the commit."""
        note = f"The output is complete, but {STAGING} in {self.name} could not be cleaned up: {reason}."
        return replace(manifest, notes=(note, *manifest.notes))

    # The errors of a task that cannot stage or commit. Subclasses use these, so that all say the same.

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Turn a Refusal into the TaskError that fails the job."""
        try:
            yield
        except Overtaken as refusal:
            raise self._overtaken(rival=str(refusal)) from None
        except Refusal as refusal:
            raise self._cannot_write(str(refusal)) from None

    def explain_lost_claim(self, contents: Contents) -> None:
        """Raise the reason why the job's staged files have gone, if the folder's contents show one.

        Raises Committed if the job's own commit has moved them, and TaskError if the job is overtaken.
        """
        if manifest := contents.output_of(self.job):
            raise Committed(manifest)
        if rival := self.permit.overtaken_by(contents):
            raise self._overtaken(rival) from None

    def lost_claim(self) -> TaskError:
        """Return the error for staged files that have gone, when `explain_lost_claim` finds no reason."""
        return self._cannot_write(
            f"this job's files in {STAGING} have been removed, "
            "as they are when another job replaces the whole folder"
        )

    def _overtaken(self, rival: str) -> TaskError:
        return TaskError(f"Job failed: job {rival} has written {self.name} since this one began.")

    def _cannot_write(self, reason: str) -> TaskError:
        return TaskError(f"Job failed: cannot write to {self.name}: {reason}.")

    # Abandoning. A subclass's `abandon` returns what one of the three methods after it gives.

    @abstractmethod
    def abandon(self, store_token: str | None = None) -> Outcome:
        """Remove what is staged, so that the job can no longer commit. It runs on a client.

        A commit that has already begun is finished instead.
        """

    def outcome(self, contents: Contents) -> Outcome:
        """Return the outcome that the folder's contents show, once the job can no longer commit."""
        if manifest := contents.output_of(self.job):
            return Outcome(manifest)
        if rival := self.permit.overtaken_by(contents):  # The rival may have replaced this job's output.
            return Outcome(manifest=None, account=f"{self.name} holds the output of job {rival}.")
        return Outcome(manifest=None, account=f"Nothing was written to {self.name}.")

    def cut_short(self) -> Outcome:
        """Return the outcome of a commit that has begun and could not be finished."""
        remedy = "The new parts are kept, and the next run into that folder finishes it."
        return Outcome(manifest=None, account=f"The commit to {self.name} is incomplete. {remedy}")

    def unknown(self, reason: str) -> Outcome:
        """Return the outcome for a folder that could not be examined."""
        doubt = f"It is not known whether the job has written {self.name}: {reason.rstrip('.')}."
        remedy = f"If it has, the {MANIFEST} there names job {self.job}."
        return Outcome(manifest=None, account=f"{doubt} {remedy}")


# The rest is for finishing a commit that was cut short, on a disk or in a bucket. The store commits in one
# change, and needs none of it.


class Intent(Struct):
    """A commit, written down before anything is moved, so that another process can finish it."""

    commit: Commit
    permit: Permit | None = None  # None in the intent of an old release
    changes: Changes | None = None  # None in a bucket, where they are worked out later from the permit
    obsolete: tuple[str, ...] = ()  # An old release listed the files to remove here, and had no `changes`.

    @property
    def shares_table(self) -> bool:
        """Whether it replaces only some partitions, so that other jobs in the folder may still commit."""
        return bool(self.permit and self.permit.overwrite == "partitions")


def lost_part(part: Part, job: str) -> str:
    """Return the message for a commit that cannot be finished, because one of its parts has gone."""
    return (
        f"the staged {part.name} of job {job} is lost, so its commit cannot be finished. "
        f"Remove that folder's {STAGING}, and run the job again"
    )


def deleted_partitions(
    commit: Commit, is_staged: Callable[[str], bool], exists: Callable[[str], bool]
) -> set[str]:
    """Return the partitions that the user has deleted since a commit was cut short.

    A part that is no longer staged was moved into its partition. So if that is missing, it was deleted.
    """
    begun = set()
    for path, staged in zip(commit.paths(), commit.staged, strict=True):
        if not is_staged(staged) and (partition := partition_holding(path)):
            begun.add(partition)
    return {partition for partition in begun if not exists(partition)}
