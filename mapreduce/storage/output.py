"""What every kind of output folder has in common: its commit, and the rules for replacing it."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.errors import JobFailed
from mapreduce.storage.inputs import is_skipped, is_within
from mapreduce.storage.layout import folders_above, folders_of, in_the_way
from mapreduce.storage.manifest import (
    CARRIER,
    MANIFEST,
    OUTPUT_MARKERS,
    PART,
    STAGING,
    Manifest,
    Origin,
    Part,
)

INTENT = "commit.json"


class Commit(Struct, frozen=True, tag=True):
    manifest: Manifest
    staged: tuple[str, ...]  # the file that holds each part
    empty_table: bytes = b""  # if the parts are Parquet, a file with their columns and no rows

    def paths(self) -> list[str]:
        """All that it places before `_SUCCESS`."""
        carrier = [self.manifest.carrier()] if self.empty_table else []
        return [*(part.name for part in self.manifest.parts), *carrier]


class Intent(Struct):
    """A commit that has been decided, written down so that anyone can roll it forward."""

    commit: Commit
    obsolete: tuple[str, ...]  # the files of the output that it replaces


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
        self, leaves: Iterable[str], present: Manifest | None, unchanged: Callable[[Part], bool]
    ) -> None:
        """Raises JobFailed unless a folder with these leaves and this manifest may be used."""
        parts = {part.name: part for part in present.parts} if present else {}
        ours = {STAGING, *([MANIFEST] if present else []), *(f"{folder}/" for folder in folders_of(parts))}
        refusal, found = f"Cannot write to {self.folder}:", []
        # An output that was added to a table is named as that, and not by one of its files.
        for path in sorted(leaves, key=lambda path: not _output_marked_by(path)) if present else leaves:
            name = posixpath.basename(path)
            if path in parts:
                found.append(parts[path])
            elif path not in ours and (name in OUTPUT_MARKERS or not is_skipped(name)):
                raise JobFailed(f"{refusal} it holds {_stranger(path)}. Choose another folder or empty it.")
        if present and not self.overwrite and present.origin != self.origin:
            raise JobFailed(
                f"{refusal} it holds the output of another job ({present.origin.code} on "
                f"{present.origin.input}). Choose another folder, or set overwrite=True."
            )
        for part in found:
            if not unchanged(part):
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

    def ignores_case(self) -> bool:
        """Whether names that are equal once `folded` would be one file there."""
        return False

    def check_turn(self, present: Manifest | None) -> None:
        """A commit replaces only the run that it saw at submission."""
        if present and present.job != self.replaces:
            raise TaskError(f"Job failed: job {present.job} has written {self.name} since this one began.")

    def intent(self, commit: Commit, present: Manifest | None, leaves: Collection[str]) -> Intent:
        """Given what the folder holds. Raises TaskError if anything that has appeared is in the way."""
        obsolete = {part.name for part in present.parts} if present else set()
        added = set(filter(None, map(_output_marked_by, leaves)))
        if shared := added & folders_of([*obsolete, *commit.paths()]):
            raise TaskError(f"Job failed: another job has begun to write {min(shared)}/ in {self.name}.")
        carriers = (path for path in leaves if posixpath.basename(path) == CARRIER)
        obsolete |= {path for path in carriers if added.isdisjoint(folders_above(path))}
        if other := in_the_way(commit.paths(), (path for path in leaves if path not in obsolete)):
            raise TaskError(f"Job failed: {other} has appeared in {self.name}, and no job wrote it.")
        return Intent(commit, tuple(sorted(obsolete)))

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


def _output_marked_by(path: str) -> str:
    """The subfolder that this leaf shows to be another job's output, if it does."""
    folder, name = posixpath.split(path)
    return folder if name in OUTPUT_MARKERS else ""


def _stranger(path: str) -> str:
    """What to call a leaf that the folder's manifest does not account for."""
    if folder := _output_marked_by(path):
        return f"another job's output in {folder}/"
    if path == MANIFEST:
        return f"a {MANIFEST} with no manifest of ours"
    name = posixpath.basename(path)
    if name.startswith(PART) or "=" in name:  # A bucket's partition folder may not have been looked into.
        return f"{path}, which no {MANIFEST} of ours in that folder lists"
    return f"{path.rstrip('/')}, which no job wrote"
