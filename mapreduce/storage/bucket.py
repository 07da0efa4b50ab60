"""An output folder behind a URL, as a job's client and tasks use it. `bucket_commit` has the protocol."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.errors import JobFailed
from mapreduce.storage.bucket_commit import ABORT, COMMIT, MAX_ROUNDS, BucketFolder
from mapreduce.storage.manifest import STAGING, Manifest, Part
from mapreduce.storage.output import Commit, Committed, Intent, Outcome, Output, OutputRequest
from mapreduce.storage.urls import explained, reason_for


@dataclass(frozen=True)
class Bucket(Output):
    tag = "bucket"

    @contextmanager
    def create(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        # Through the scratch folder, so that a task that fails has begun no upload.
        with tempfile.TemporaryFile(dir=task.scratch) as file:
            yield file
            with self._folder() as folder:
                self._check_claim(folder)
                try:
                    folder.objects.upload(file, folder.staged(self.job, staged))
                except FileNotFoundError:
                    self._check_claim(folder)
                    raise
                if not folder.claimed(self.job):  # the job has ended meanwhile, and was tidied up after
                    with folder.tidying():
                        folder.objects.remove(folder.staged(self.job, staged))
                    self._check_claim(folder)

    @contextmanager
    def open(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        with tempfile.TemporaryFile(dir=task.scratch) as file:
            with self._folder() as folder:
                try:
                    folder.objects.download(folder.staged(self.job, staged), file)
                except FileNotFoundError:
                    self._check_claim(folder)
                    raise
            file.seek(0)
            yield file

    def remove(self, staged: str, task: TaskContext) -> None:
        with self._folder() as folder, folder.tidying():
            folder.objects.remove(folder.staged(self.job, staged))

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        with self._folder() as folder:
            for _ in range(MAX_ROUNDS):
                folder.recover()
                if manifest := folder.finished.get(self.job) or folder.manifest(self.job):
                    return self._noted(manifest, folder)
                if intent := self._intent(commit, folder):
                    folder.propose(intent)
            raise folder.untidy or OSError(f"another commit holds {STAGING}, and does not end")

    def _intent(self, commit: Commit, folder: BucketFolder) -> Intent | None:
        """None if a commit has begun meanwhile, so that what was seen says nothing."""
        entries, staged = folder.leaves(folder.entries()), folder.entries(folder.staged(self.job))
        present = folder.replaceable()
        if folder.pending():
            return None
        self._check_claim(folder)
        self.check_turn(present)
        for part, name in zip(commit.manifest.parts, commit.staged, strict=True):
            if name not in staged or staged[name].size_bytes != part.size_bytes:
                raise TaskError(f"Job failed: {part.name} was changed in {self.name} before the commit.")
        return self.intent(commit, present, entries)

    def _check_claim(self, folder: BucketFolder) -> None:
        if folder.claimed(self.job):
            return
        if (present := folder.manifest()) and present.job == self.job:
            raise Committed(present)
        self.check_turn(present)
        raise TaskError(
            f"Job failed: a worker does not see the job's folder in {self.name}. "
            "Does that URL lead to the same place on every machine?"
        )

    @contextmanager
    def _folder(self) -> Iterator[BucketFolder]:
        with explained(TaskError, "Job failed: cannot write to", self.name):
            yield BucketFolder(self.name)

    def _noted(self, manifest: Manifest, folder: BucketFolder) -> Manifest:
        return self.untidy(manifest, reason_for(folder.untidy)) if folder.untidy else manifest

    def abandon(self, store_token: str | None = None) -> Outcome:
        try:
            return self._abandon(BucketFolder(self.name))
        except Exception as error:
            return self.unknown(reason_for(error))

    def _abandon(self, folder: BucketFolder) -> Outcome:
        # A job whose intent is pending counts as committing, since release 0.1.0 wrote no verdicts.
        proposed = (pending := folder.pending()) and pending[0].commit.manifest.job == self.job
        if folder.decide(self.job, COMMIT if proposed else ABORT) == COMMIT:
            with folder.tidying():
                folder.recover()
            undone = folder.claimed(self.job)  # Read first: the claim goes only after the manifest comes.
            if not (present := folder.manifest(self.job)) and undone:
                return self.cut_short()
            return self.outcome(self._noted(present, folder) if present else folder.manifest())
        with folder.tidying():
            folder.discard(self.job)
            if proposed:
                folder.recover()
        return self.outcome(folder.manifest())

    def path_of(self, part: Part) -> str:
        return f"{self.name.rstrip('/')}/{part.name}"


def open_bucket(request: OutputRequest) -> Bucket:
    folder = BucketFolder(request.folder)
    if glob.has_magic(folder.path) or request.folder.startswith(("http://", "https://")):
        raise ValueError("the output must be a plain folder, not a pattern or a web page")
    request.check_apart(folder.objects.system.unstrip_protocol(folder.path).removeprefix("file://"))
    if (entry := folder.objects.find(folder.path)) and not entry.is_folder:
        raise ValueError("it is a file, and the output is a folder")
    for _ in range(MAX_ROUNDS):
        entries, present = folder.entries(), folder.replaceable()
        entries = folder.leaves(entries) if present else entries
        # If no commit is pending now, the one that wrote this manifest is over and cannot revoke our claim.
        if not folder.recover():
            break
    else:
        reason = reason_for(folder.untidy) if folder.untidy else "other jobs keep committing"
        raise OSError(f"an earlier commit cannot be cleared from {STAGING}: {reason}")
    request.check_replaceable(
        sorted(entries), present, lambda part: entries[part.name].size_bytes == part.size_bytes
    )
    if present and not request.overwrite:
        raise JobFailed(
            f"Cannot write to {request.folder}: it holds an earlier run's output, which cannot be swapped "
            "for the new one in one step there. Choose another folder, or set overwrite=True."
        )
    folder.claim(request.job)
    return Bucket(request.folder, request.job, request.origin, present.job if present else None)
