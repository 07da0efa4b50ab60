"""Stages, commits and abandons a job's output behind a URL.

A job's claim is the file that lets it stage parts. Its verdict is the file that says, once and for all,
whether it commits or aborts. A folder is untidy if something could not be cleared from `_temporary`.
A job's intent is its commit, written down so that anyone can carry it out. A folder holds one intent at a
time, which is pending and has the turn. To recover or settle a folder is to finish that intent. A permit says
what a job may replace. `Committed` is raised when a task finds that its job's output is in place already.

`bucket_commit` has the protocol.
"""

import glob
import posixpath
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, TypeVar, cast

from framework.errors import TaskError, reporting_full_scratch
from framework.executor.context import TaskContext
from framework.executor.spills import Spills
from framework.executor.spools import Spool
from mapreduce.errors import JobFailed
from mapreduce.storage.bucket_commit import ABORT, MAX_ROUNDS, BucketFolder, Verdict
from mapreduce.storage.claims import new_claim
from mapreduce.storage.client import StorageClient
from mapreduce.storage.commits import Commit, Forecast, Permit, Refusal
from mapreduce.storage.contents import Contents
from mapreduce.storage.manifest import STAGING, Manifest, Part
from mapreduce.storage.output import Committed, Intent, Outcome, Output, OutputRequest
from mapreduce.storage.partitions import tables_above
from mapreduce.storage.replacing import forecast_for
from mapreduce.storage.urls import explained, reason_for

T = TypeVar("T")


@dataclass(frozen=True)
class Bucket(Output):
    """A job's claim on an output folder behind a URL."""

    tag = "bucket"

    @contextmanager
    def create(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        """Give a stream for a part, and upload that to the job's staging folder when the block ends."""
        # The part is written to the scratch folder first, so that a task that fails has begun no upload.
        with Spool(Spills(task.scratch), "part") as spool:
            yield cast(BinaryIO, spool)
            with spool.reader() as file, self._folder() as folder:
                self._check_claim(folder)
                try:
                    folder.objects.upload(file, folder.staged(self.job, staged))
                except FileNotFoundError:
                    self._check_claim(folder)
                    raise
                if not folder.claimed(self.job):  # The job has ended meanwhile, and nobody else will tidy up.
                    with folder.tidying():
                        folder.objects.remove(folder.staged(self.job, staged))
                    self._check_claim(folder)

    @contextmanager
    def open(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        """Download a staged file to the scratch folder, and give it for reading."""
        with tempfile.TemporaryFile(dir=task.scratch) as file:
            with self._folder() as folder, reporting_full_scratch():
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

    def forecast(self, commit: Commit, task: TaskContext) -> Forecast:
        """Make a commit's checks and return what it would find, without making the commit."""
        with self._folder() as folder, self.refusing():

            def examine(contents: Contents) -> Forecast:
                self._check_staged(commit, folder)
                return forecast_for(commit, self.permit, contents)

            return _while_settled(folder, self.job, examine)

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        return self.swap(commit)

    def commit_on_client(self, commit: Commit, client: StorageClient) -> None:
        """Make a commit that has no parts, and so needs no task."""
        self.swap(commit)

    def swap(self, commit: Commit) -> Manifest:
        """Make the commit, or finish it if it has begun. Returns the manifest that is in place."""
        with self._folder() as folder, self.refusing():
            _settle_tables_above(self.name)
            try:
                return self._noted(self._take_a_turn(commit, folder), folder)
            except Committed as committed:
                return self._noted(committed.manifest, folder)

    def _take_a_turn(self, commit: Commit, folder: BucketFolder) -> Manifest:
        """Propose the job's intent, and finish whichever one is pending, until the job's own is decided."""
        for _ in range(MAX_ROUNDS):
            folder.recover(self.job)
            if self.job in folder.finished:
                return folder.finished[self.job]
            if self.job in folder.refused:
                # If this attempt stalled, it may have refused because another attempt has committed.
                self.explain_lost_claim(folder.contents())
                raise folder.refused[self.job]
            self._check_staged(commit, folder)
            # An intent that could not be cleared away would keep the turn for ever.
            if folder.untidy and folder.pending():
                raise folder.untidy
            folder.propose(Intent(commit, self.permit))
        raise OSError(f"another commit holds {STAGING}, and does not end")

    def _check_staged(self, commit: Commit, folder: BucketFolder) -> None:
        """Raise TaskError unless the job has its claim, and each part is staged at its size."""
        staged = folder.entries(folder.staged(self.job))
        self._check_claim(folder)
        for part, name in zip(commit.manifest.parts, commit.staged, strict=True):
            if name not in staged or staged[name].size_bytes != part.size_bytes:
                raise TaskError(f"Job failed: {part.name} was changed in {self.name} before the commit.")

    def _check_claim(self, folder: BucketFolder) -> None:
        """Raise Committed or TaskError, whichever explains it, if the job's claim has gone."""
        if folder.claimed(self.job):
            return
        contents = folder.contents()
        self.explain_lost_claim(contents)
        if contents.leaves:
            raise self.lost_claim()
        raise TaskError(
            f"Job failed: a worker does not see the job's folder in {self.name}. "
            "Does that URL lead to the same place on every machine?"
        )

    @contextmanager
    def _folder(self) -> Iterator[BucketFolder]:
        """Give the folder for a task's requests, whose errors fail the job."""
        with explained(TaskError, "Job failed: cannot write to", self.name):
            yield BucketFolder(self.name)

    def _noted(self, manifest: Manifest, folder: BucketFolder) -> Manifest:
        """Return the manifest, with a note if something could not be cleared from `_temporary`."""
        return self.untidy(manifest, reason_for(folder.untidy)) if folder.untidy else manifest

    def abandon(self, store_token: str | None = None) -> Outcome:
        """Prevent the commit or finish it if it has begun, and say which. It runs on a client."""
        try:
            return self._abandon(BucketFolder(self.name))
        except Exception as error:
            return self.unknown(reason_for(error))

    def _abandon(self, folder: BucketFolder) -> Outcome:
        """Abort the job, or finish its commit if the verdict is already to commit. Returns the outcome."""
        pending = folder.pending()
        intent = pending.intent if pending else None
        has_the_turn = bool(intent and intent.commit.manifest.job == self.job)
        # An intent with no permit is an earlier release's, whose job commits as soon as it has the turn.
        wish = Verdict(commits=True) if intent and has_the_turn and not intent.permit else ABORT
        if folder.decide(self.job, lambda: wish).commits:
            with folder.tidying():
                folder.recover(self.job)
            if self.job in folder.finished:
                return Outcome(self._noted(folder.finished[self.job], folder))
            if folder.claimed(self.job):  # The claim goes only after the commit has ended.
                return self.cut_short()
        else:
            with folder.tidying():
                folder.discard(self.job)
                if has_the_turn:
                    folder.recover(self.job)
        return self.outcome(folder.contents())

    def path_of(self, part: Part) -> str:
        return f"{self.name.rstrip('/')}/{part.name}"


def open_bucket(request: OutputRequest) -> Bucket:
    """Check the folder, claim it, and try the requests that the commit will need."""
    folder = BucketFolder(request.folder)
    if glob.has_magic(folder.path) or request.folder.startswith(("http://", "https://")):
        raise ValueError("the output must be a plain folder, not a pattern or a web page")
    request.check_apart(folder.objects.location_of(folder.path))
    with suppress(PermissionError):  # One may be allowed only the names that begin with its own and a slash.
        if (entry := folder.objects.find(folder.path)) and not entry.is_folder:
            raise ValueError("it is a file, and the output is a folder")
    _settle_tables_above(request.folder)
    permit, has_output = _while_settled(folder, request.job, partial(_permit, request))
    folder.claim(request.job, new_claim(request.job, outlives_client=request.outlives_client))
    try:
        folder.objects.probe(folder.staged(request.job), must_delete=has_output)
    except BaseException:
        with folder.tidying():
            folder.discard(request.job)
        raise
    return Bucket(request.folder, request.job, request.origin, permit)


def _permit(request: OutputRequest, contents: Contents) -> tuple[Permit, bool]:
    """Return what the job may replace and whether the folder holds an earlier output, or refuse the job."""
    permit = request.permit(contents)
    if permit.jobs and not request.overwrite:
        also = ' or overwrite="partitions"' if request.partition_by else ""
        raise JobFailed(
            f"Cannot write to {request.folder}: it holds an earlier run's output, which cannot be swapped "
            f"for the new one in one step there. Choose another folder, or set overwrite=True{also}."
        )
    return permit, bool(contents.data)


def _while_settled(folder: BucketFolder, job: str, examine: Callable[[Contents], T]) -> T:
    """Return what `examine` makes of the folder's contents, trying again if a commit was under way."""
    for _ in range(MAX_ROUNDS):
        contents = folder.contents()
        try:
            result = examine(contents)
        except (Refusal, JobFailed):
            cleared = [_clear_up(f"{folder.url}/{partition}") for partition in contents.busy_partitions()]
            # Its listing and its manifests may be those of two commits.
            if not (any(cleared) or folder.recover(job) or _has_changed(folder, contents)):
                raise
        else:
            # If no commit is pending now, the one that wrote these files is over and cannot revoke our claim.
            if not folder.recover(job):
                return result
        if folder.untidy and folder.pending():
            raise OSError(f"an earlier commit cannot be cleared from {STAGING}: {reason_for(folder.untidy)}")
    raise OSError("other jobs keep committing")


def _has_changed(folder: BucketFolder, contents: Contents) -> bool:
    """Return whether a new listing of the folder differs from `contents`, apart from `_temporary`."""

    def files(leaves: Any) -> dict[str, object]:
        return {path: entry for path, entry in leaves.items() if posixpath.basename(path) != STAGING}

    return files(folder.contents().leaves) != files(contents.leaves)


def _clear_up(url: str) -> bool:
    """Finish or discard the work of jobs killed in a partition's folder, and say if there was any."""
    partition = BucketFolder(url)
    has_recovered, abandoned = partition.recover(), partition.abandoned_jobs()
    for job in abandoned:
        partition.discard(job)
    return (has_recovered or bool(abandoned)) and not partition.untidy


def _settle_tables_above(url: str) -> None:
    """Finish any commit to a table of which this folder is a partition, since it may replace the folder."""
    for table, _ in tables_above(url):
        with suppress(PermissionError):
            BucketFolder(table).recover()
