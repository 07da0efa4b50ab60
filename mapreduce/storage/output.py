"""What every kind of output folder has in common: the manifest, and the rules for replacing one."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.errors import JobFailed
from mapreduce.storage.inputs import is_skipped, is_within

MANIFEST = "_SUCCESS"
STAGING = "_temporary"
PART = "part-"
INTENT = "commit.json"
FORMAT_VERSION = 1


class Part(Struct, frozen=True):
    name: str
    size_bytes: int
    records: int
    xxh3: str


class Origin(Struct, frozen=True):
    """What makes two runs the same job."""

    input: str
    code: str


class Manifest(Struct, frozen=True):
    format: int
    job: str
    origin: Origin
    parts: tuple[Part, ...]
    counters: dict[str, int | float] = {}
    stats: dict[str, int | float] = {}
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = {}  # of parts behind a URL, by their whole path, since a copy has others

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    @staticmethod
    def decode(content: bytes) -> "Manifest | None":
        """None if it is another program's."""
        try:
            manifest = msgspec.json.decode(content, type=Manifest)
        except ValueError:
            return None
        safe = all(part.name.startswith(PART) and "/" not in part.name for part in manifest.parts)
        return manifest if safe and manifest.format <= FORMAT_VERSION else None

    @staticmethod
    def resembles(content: bytes) -> bool:
        """Whether it begins as ours do."""
        return bool(re.match(rb'\{\s*"format": ?\d+,\s*"job"', content))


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
        return Outcome(
            None,
            f"The commit to {self.name} is incomplete. The new parts are kept, "
            "and the next run into that folder finishes it.",
        )

    def unknown(self, reason: str) -> Outcome:
        return Outcome(
            None,
            f"It is not known whether the job has written {self.name}: {reason.rstrip('.')}. "
            f"If it has, the {MANIFEST} there names job {self.job}.",
        )

    def untidy(self, manifest: Manifest, reason: str) -> Manifest:
        note = f"The output is complete, but {STAGING} in {self.name} could not be cleaned up: {reason}."
        return replace(manifest, notes=(note, *manifest.notes))


def digest_of(file: BinaryIO) -> str:
    """As a Part has it."""
    digest = xxh3_64()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def check_apart(request: OutputRequest, location: str) -> None:
    """Raises JobFailed if the folder, which is at `location`, is, holds or lies inside the input."""
    for root in request.inputs:
        if is_within(location, root) or is_within(root, location):
            problem = f"it overlaps the input, {root}. Choose a folder outside it."
            raise JobFailed(f"Cannot write to {request.folder}: {problem}")


def check_replaceable(
    request: OutputRequest,
    names: Collection[str],
    present: Manifest | None,
    unchanged: Callable[[Part], bool],
) -> None:
    """Raises JobFailed unless a folder with these entries and this manifest may be used."""
    parts = present.parts if present else ()
    ours = {STAGING, *([MANIFEST] if present else []), *(part.name for part in parts)}
    foreign = sorted(
        name for name in names if name not in ours and (name == MANIFEST or not is_skipped(name))
    )
    refusal = f"Cannot write to {request.folder}:"
    if foreign:
        raise JobFailed(
            f"{refusal} it holds {foreign[0]}, which no job wrote. Choose another folder or empty it."
        )
    if present and not request.overwrite and present.origin != request.origin:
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
