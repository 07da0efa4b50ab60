"""What every kind of output folder has in common: its commit, and the rules for replacing it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.errors import JobFailed
from mapreduce.storage.inputs import is_skipped, is_within
from mapreduce.storage.manifest import MANIFEST, STAGING, Manifest, Origin, Part

INTENT = "commit.json"


class Commit(Struct, frozen=True, tag=True):
    manifest: Manifest
    staged: tuple[str, ...]  # the file that holds each part


class Intent(Struct):
    """A commit that has been decided, written down so that anyone can roll it forward."""

    commit: Commit
    obsolete: tuple[str, ...]  # the parts of the output that it replaces


class Committed(BaseException):
    """A task found its job's output in place: a master that is gone got there first."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest


class Outcome(NamedTuple):
    """What a job that was abandoned has done to its folder."""

    manifest: Manifest | None  # if it had committed after all
    account: str = ""  # otherwise, what to tell the user


@dataclass(frozen=True)
class OutputRequest:
    folder: str  # as the submitter wrote it
    job: str
    origin: Origin
    overwrite: bool = False
    inputs: Collection[str] = ()  # the roots of the job's listings
    durable: bool = True

    def check_apart(self, location: str) -> None:
        """Raises JobFailed if the folder, which is at `location`, is, holds or lies inside the input."""
        for root in self.inputs:
            if is_within(location, root) or is_within(root, location):
                problem = f"it overlaps the input, {root}. Choose a folder outside it."
                raise JobFailed(f"Cannot write to {self.folder}: {problem}")

    def check_replaceable(
        self, names: Collection[str], present: Manifest | None, unchanged: Callable[[Part], bool]
    ) -> None:
        """Raises JobFailed unless a folder with these entries and this manifest may be used."""
        parts = present.parts if present else ()
        ours = {STAGING, *([MANIFEST] if present else []), *(part.name for part in parts)}
        foreign = sorted(
            name for name in names if name not in ours and (name == MANIFEST or not is_skipped(name))
        )
        refusal = f"Cannot write to {self.folder}:"
        if foreign:
            raise JobFailed(
                f"{refusal} it holds {foreign[0]}, which no job wrote. Choose another folder or empty it."
            )
        if present and not self.overwrite and present.origin != self.origin:
            raise JobFailed(
                f"{refusal} it holds the output of another job ({present.origin.code} on "
                f"{present.origin.input}). Choose another folder, or set overwrite=True."
            )
        for part in parts:
            if part.name in names and not unchanged(part):
                raise JobFailed(
                    f"{refusal} {part.name} has been changed since a job wrote it. "
                    "Choose another folder or empty it."
                )


@dataclass(frozen=True)
class Output(ABC):
    """One job's claim on a folder. The job's descriptor stores its fields, so they keep their names."""

    tag: ClassVar[str]  # what the descriptor calls this kind

    name: str
    job: str
    origin: Origin
    replaces: str | None  # the job whose output was there at submission

    @abstractmethod
    def create(self, staged: str, task: TaskContext) -> AbstractContextManager[BinaryIO]:
        """A file that readers of the folder will not see unless it is committed. May raise Committed."""

    @abstractmethod
    def open(self, staged: str, task: TaskContext) -> AbstractContextManager[BinaryIO]:
        """Read a staged file from its start, such as a checkpoint. May raise Committed."""

    @abstractmethod
    def remove(self, staged: str, task: TaskContext) -> None:
        """Delete a staged file if it is there. Those that are left vanish at the commit."""

    @abstractmethod
    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        """Safe to repeat. Returns the manifest that is in place, which may be an earlier attempt's."""

    @abstractmethod
    def abandon(self, store_token: str | None = None) -> Outcome:
        """On a client: finish the commit if it has begun, or else prevent it and remove what is staged."""

    @abstractmethod
    def path_of(self, part: Part) -> str: ...

    def check_turn(self, present: Manifest | None) -> None:
        """A commit replaces only the run that it saw at submission."""
        if present and present.job != self.replaces:
            raise TaskError(f"Job failed: job {present.job} has written {self.name} since this one began.")

    def outcome(self, present: Manifest | None) -> Outcome:
        """Once the job can no longer commit."""
        if present and present.job == self.job:
            return Outcome(present)
        if present and present.job != self.replaces:  # which may have replaced this job's
            return Outcome(None, f"{self.name} holds the output of job {present.job}.")
        return Outcome(None, f"Nothing was written to {self.name}.")

    def cut_short(self) -> Outcome:
        remedy = "The new parts are kept, and the next run into that folder finishes it."
        return Outcome(None, f"The commit to {self.name} is incomplete. {remedy}")

    def unknown(self, reason: str) -> Outcome:
        doubt = f"It is not known whether the job has written {self.name}: {reason.rstrip('.')}."
        return Outcome(None, f"{doubt} If it has, the {MANIFEST} there names job {self.job}.")

    def untidy(self, manifest: Manifest, reason: str) -> Manifest:
        note = f"The output is complete, but {STAGING} in {self.name} could not be cleaned up: {reason}."
        return replace(manifest, notes=(note, *manifest.notes))
