"""Commits an output folder behind a URL, where nothing can be locked or swapped, by means of three files.

    _temporary/JOB/claim     made at submission, and never again. It lets the job stage parts beside it.
    _temporary/commit.json   the intent of the one job whose turn it is
    _temporary/JOB/verdict   to abort, or to commit with these changes, whichever is created first

An intent is a commit, written down so that anyone can carry it out, and whoever finds one does so. Several
may do that at once, and each may stall at any request. A commit is the job's staged parts and their manifest.
Its changes are what else must be done: obsolete files to delete, and markers to write for the Hive folders
(partitions) that stay. Markers are the files that hold manifests, such as `_SUCCESS`. The invariants are:

1. An intent or a verdict counts only if its job's claim is seen after it. So one that lands late is void.
2. A verdict follows from a listing that was made in the job's turn, so no other commit comes in between.
3. Nothing outside `_temporary` changes before the verdict is to commit. From then on the commit is never
   undone, and no staged part is deleted until `_SUCCESS` is in place.
4. The old `_SUCCESS` goes first and the new one comes last, so in between readers refuse the folder.
5. A job's claim is revoked before its intent is given up. So while the claim of a job that has its verdict is
   there, no later commit has begun.
6. Every change outside `_temporary` is conditional on a listing that was made before the claim was last
   seen. By 5, a request that arrives after a later commit finds its condition false or its source gone.
7. A request can still land late: a copy that had read its source, or any on a server with no conditions.
   The manifest records the version of each part as it was placed, so readers notice.
8. Among Parquet files `_SUCCESS` is empty, so no condition tells one job's from another's. A late delete
   may take a later job's away. Its parts stay whole, and are replaced as `_SUCCESS.parquet` lists them.
"""

import posixpath
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from mapreduce.storage.claims import CLAIM, is_abandoned
from mapreduce.storage.commits import Changes, Commit, Refusal
from mapreduce.storage.contents import Contents
from mapreduce.storage.layout import folders_of, stale_folders
from mapreduce.storage.manifest import CARRIER, FORMAT_VERSION, MANIFEST, STAGING, Manifest, Part, carried_by
from mapreduce.storage.objects import Conflict, ObjectInfo, open_objects
from mapreduce.storage.output import INTENT, Intent, deleted_partitions, lost_part
from mapreduce.storage.partitions import partition_holding
from mapreduce.storage.replacing import changes_for

VERDICT = "verdict"
MAX_ROUNDS = 200  # A round is lost only when another job has made progress.
TURN_S = 10.0  # how long another job is left to finish its commit by itself
POLL_S = 0.2

Entries = Mapping[str, ObjectInfo]


class Verdict(msgspec.Struct, frozen=True):
    """Says whether a job commits, and with which changes. The first one that is stored stands."""

    commits: bool
    changes: Changes | None = None  # None for an abort, or if an earlier release put them in its intent

    @staticmethod
    def decode(stored: bytes) -> "Verdict":
        """Return the verdict that a file holds. Raises Conflict if the file is not whole yet."""
        if stored in (b"commit", b"abort"):  # as release 0.2.0 wrote it
            return Verdict(commits=stored == b"commit")
        try:
            return msgspec.json.decode(stored, type=Verdict)
        except msgspec.DecodeError:  # Only object stores create a file and its content at once.
            raise Conflict("a verdict is still being written") from None


ABORT = Verdict(commits=False)


class Pending(NamedTuple):
    """The intent that has the turn, and the entry of the file that holds it."""

    intent: Intent
    entry: ObjectInfo


class BucketFolder:
    """Makes the protocol's requests to one output folder, and remembers how each commit that it met ended."""

    def __init__(self, url: str) -> None:
        self.objects, path = open_objects(url)
        self.url, self.path = url.rstrip("/"), path.rstrip("/")
        self.finished: dict[str, Manifest] = {}  # by job, the commits that were seen to their end
        self.refused: dict[str, Refusal] = {}  # by job, those that were found not to be allowed
        self.untidy: Exception | None = None  # why something was left in `_temporary`
        self._staging = f"{self.path}/{STAGING}"
        self._intent = f"{self._staging}/{INTENT}"

    def staged(self, job: str, name: str = "") -> str:
        """Return the path of a job's staged file, or with no name that of its staging folder."""
        return f"{self._staging}/{job}/{name}".rstrip("/")

    def entries(self, folder: str) -> dict[str, ObjectInfo]:
        """List one folder, by name."""
        return {entry.name: entry for entry in self.objects.children(folder)}

    def contents(self) -> Contents:
        """List all that the output folder holds."""
        entries = self.objects.leaves(self.path)
        return Contents(
            entries,
            read=lambda path: self.objects.read_listed(entries[path]),
            is_unchanged=lambda path, part: entries[path].size_bytes == part.size_bytes,
            each=self.objects.each,
        )

    def claim(self, job: str, claim: bytes) -> None:
        """Store the claim that lets a job stage parts."""
        self.objects.make_folder(self.staged(job))
        self.objects.create(self.staged(job, CLAIM), claim)

    def claimed(self, job: str) -> bool:
        """Return whether a job still has its claim."""
        return self.objects.get(self.staged(job, CLAIM)) is not None

    def propose(self, intent: Intent) -> None:
        """Store an intent, unless another has the turn."""
        self.objects.create(self._intent, msgspec.json.encode(intent))

    def pending(self) -> Pending | None:
        """Return the intent that has the turn, if there is one."""
        found = self.objects.get(self._intent)
        if not (found and found.content):
            return None
        return Pending(msgspec.json.decode(found.content, type=Intent), found.entry)

    def decide(self, job: str, wish: Callable[[], Verdict]) -> Verdict:
        """Return the job's verdict, which is `wish()` unless another came first."""
        path = self.staged(job, VERDICT)
        found = self.objects.get(path)
        if not found and self.claimed(job):
            verdict = wish()
            with suppress(FileNotFoundError):  # The job's folder has just gone, and its claim with it.
                self.objects.create(path, msgspec.json.encode(verdict))
            found = self.objects.get(path)
        # By invariant 1, a verdict is void once the claim has gone.
        return Verdict.decode(found.content) if found and self.claimed(job) else ABORT

    def _judge(self, intent: Intent) -> Verdict:
        """Decide an intent by the rules of `replacing`, from a new listing of the folder."""
        if not intent.permit:  # An earlier release has put the changes in the intent itself.
            return Verdict(commits=True)
        try:
            changes = changes_for(intent.commit, intent.permit, self.contents())
        except Refusal as refusal:
            self.refused[intent.commit.manifest.job] = refusal
            return ABORT
        return Verdict(commits=True, changes=changes)

    def recover(self, own_job: str = "") -> bool:
        """Finish the commit that is pending, and say whether there was one."""
        for conflicts in range(MAX_ROUNDS):
            if not (pending := self.pending()):
                return conflicts > 0  # After a conflict, someone else has finished it.
            intent, entry = pending
            # Jobs that replace only their own partitions run side by side, so the other may be alive.
            if intent.shares_table and intent.commit.manifest.job != own_job and self._ends_unaided(entry):
                return True
            with suppress(Conflict):
                self._finish(intent, entry)
                return True
        raise OSError("its files keep changing while they are committed")

    def _ends_unaided(self, intent: ObjectInfo) -> bool:
        """Wait a little for another job's commit, and return whether it has ended.

        That job is probably alive, and two processes that make one commit slow each other down.
        """
        deadline = time.monotonic() + TURN_S
        while time.monotonic() < deadline:
            time.sleep(POLL_S)
            now = self.objects.find(intent.path)
            if not now or now.version != intent.version:
                return True
        return False

    def _finish(self, intent: Intent, entry: ObjectInfo) -> None:
        """Get an intent its verdict, carry that out, and give up its turn."""
        job = intent.commit.manifest.job
        verdict = self.decide(job, lambda: self._judge(intent))
        if verdict.commits:
            commit, changes = _decided(intent, verdict)
            self.finished[job] = self._roll_forward(commit, changes)
        with self.tidying():
            if verdict.commits:
                self._discard_rivals(intent)
            self.discard(job)
            with suppress(Conflict):  # The intent may be a later job's by now.
                self.objects.delete(entry)
            self.objects.remove_folder(self._staging)

    def _roll_forward(self, commit: Commit, changes: Changes) -> Manifest:
        """Make whatever steps of a commit are left, and return its manifest.

        Raises Conflict if someone else has made a step meanwhile.
        """
        objects, job = self.objects, commit.manifest.job
        entries, staged = objects.leaves(self.path), self.entries(self.staged(job))
        whole = commit.manifest  # with the parts of any partitions that the user has deleted since
        commit, changes = _without_deleted(commit, changes, entries, staged)
        markers, paths = changes.all_markers(commit), commit.paths()
        in_place = self._in_place(markers, entries)
        obsolete = (entries.keys() & set(changes.obsolete)) - {*paths, *markers}
        # Someone has made every step already.
        if in_place == markers.keys() and not obsolete:
            return whole
        if CLAIM not in staged:  # By invariant 6, nothing may be changed without the claim.
            raise Conflict("the commit has ended")

        def delete(names: Iterable[str]) -> None:
            objects.each(lambda name: objects.delete_part(entries[name], staged[CLAIM]), sorted(names))

        def place(pair: tuple[Part, str]) -> ObjectInfo:
            part, name = pair
            target = f"{self.path}/{part.name}"
            if name in staged:
                return objects.place(staged[name], target, entries.get(part.name))
            # Where placing is a rename, an earlier try may have moved the part already.
            if (moved := objects.find(target)) and objects.xxh3(target) == part.xxh3:
                return moved
            raise OSError(lost_part(part, job))

        if MANIFEST in entries:  # By invariant 4, it goes first and is written again last.
            objects.delete(entries[MANIFEST])
        in_place.discard(MANIFEST)
        # Manifests go before parts, so that no reader takes a new part for an old one.
        old_markers = (entries.keys() & markers.keys()) - in_place - {MANIFEST}
        delete(old_markers)
        delete(obsolete)
        for folder in stale_folders(changes.obsolete, paths):
            objects.remove_folder(f"{self.path}/{folder}")
        for folder in sorted(folders_of(paths)):
            objects.make_folder(f"{self.path}/{folder}")
        placed = objects.each(place, zip(commit.manifest.parts, commit.staged, strict=True))
        manifest = replace(commit.manifest, versions={entry.path: entry.version for entry in placed})
        markers = changes.all_markers(replace(commit, manifest=manifest))
        self._mark(job, {name: content for name, content in markers.items() if name not in in_place})
        return manifest

    def _in_place(self, markers: Mapping[str, bytes], entries: Entries) -> set[str]:
        """Return the paths of those of a commit's markers that it has written already."""

        def writer(name: str, content: bytes) -> object:
            """Return what tells who wrote a marker.

            One job's manifests may differ in their parts' versions.
            """
            manifest = Manifest.decode(carried_by(content) if name.endswith(CARRIER) else content)
            return (manifest.job, manifest.format) if manifest else content

        def is_there(name: str) -> bool:
            found = self.objects.read_listed(entries[name])
            return found is not None and writer(name, found) == writer(name, markers[name])

        names = sorted(entries.keys() & markers.keys())
        return {name for name, there in zip(names, self.objects.each(is_there, names), strict=True) if there}

    def _mark(self, job: str, markers: Mapping[str, bytes]) -> None:
        """Write a commit's markers, with the folder's own `_SUCCESS` last."""
        objects = self.objects

        def stage(name: str) -> ObjectInfo:
            path = self.staged(job, f"marker-{xxh3_64_hexdigest(name.encode())}")
            objects.create(path, markers[name])
            if not (entry := objects.find(path)):
                raise Conflict("the commit has ended")
            return entry

        # Partitions' manifests are copied in as parts are. A late one would bring a deleted partition back.
        copied = {name for name, content in markers.items() if content and posixpath.dirname(name)}
        staged = dict(zip(sorted(copied), objects.each(stage, sorted(copied)), strict=True))
        if staged and not self.claimed(job):
            raise Conflict("the commit has ended")
        objects.each(lambda name: objects.place(staged[name], f"{self.path}/{name}", seen=None), staged)
        others = sorted(markers.keys() - copied - {MANIFEST})
        objects.each(lambda name: objects.create(f"{self.path}/{name}", markers[name]), others)
        objects.create(f"{self.path}/{MANIFEST}", markers[MANIFEST])
        # `create` leaves a file that exists, so only reading the markers back shows whose they are.
        own = {name: content for name, content in markers.items() if "/" not in name and content}
        if own and self._in_place(own, self.entries(self.path)) != own.keys():
            raise Conflict("another manifest has landed")

    def _discard_rivals(self, intent: Intent) -> None:
        """Remove the files of jobs that can no longer commit, and any copies that were cut short."""
        job = intent.commit.manifest.job
        rivals = set(self.abandoned_jobs() if intent.shares_table else self._staging_jobs()) - {job}
        parts = {f"{self.path}/{path}" for path in intent.commit.paths()}
        copies = [abort for path, abort in self.objects.uploads(self.path) if path in parts]
        if self.claimed(job):  # Once our claim is gone, these may belong to later jobs.
            for rival in rivals:
                self.discard(rival)
            self._abort(copies)

    def _staging_jobs(self) -> list[str]:
        return [name for name, entry in self.entries(self._staging).items() if entry.is_folder]

    def abandoned_jobs(self) -> list[str]:
        """Return the jobs that have files staged here, and have died or given up their claim."""
        claims = {job: self.objects.get(self.staged(job, CLAIM)) for job in self._staging_jobs()}
        return [job for job, claim in claims.items() if is_abandoned(claim.content if claim else None)]

    def discard(self, job: str) -> None:
        """Remove a job's staging folder.

        The claim goes first, so that a late attempt removes its own upload.
        """
        self.objects.remove(self.staged(job, CLAIM))
        self._abort([abort for _, abort in self.objects.uploads(self.staged(job))])
        files = [entry.path for entry in self.objects.children(self.staged(job)) if not entry.is_folder]
        self.objects.each(self.objects.remove, files)
        self.objects.remove_folder(self.staged(job))
        self.objects.remove_folder(self._staging)

    def _abort(self, uploads: list[Callable[[], None]]) -> None:
        with self.tidying():
            self.objects.each(lambda abort: abort(), uploads)

    @contextmanager
    def tidying(self) -> Iterator[None]:
        """Note an error in `untidy` and go on, since a clean-up that fails changes no outcome."""
        try:
            yield
        except Exception as error:
            self.untidy = error


def _without_deleted(
    commit: Commit, changes: Changes, entries: Entries, staged: Entries
) -> tuple[Commit, Changes]:
    """Leave out the partitions that the user has deleted since the commit was cut short."""
    present = {"", *folders_of(entries)}
    deleted: set[str] = set()
    if CLAIM in staged:
        deleted = deleted_partitions(
            commit, is_staged=lambda name: name in staged, exists=lambda name: name in present
        )
    pairs = zip(commit.manifest.parts, commit.staged, strict=True)
    parts = {part: file for part, file in pairs if partition_holding(part.name) not in deleted}
    commit = replace(
        commit, manifest=replace(commit.manifest, parts=tuple(parts)), staged=tuple(parts.values())
    )
    markers = {path: text for path, text in changes.markers.items() if posixpath.dirname(path) in present}
    return commit, replace(changes, markers=markers)


def _decided(intent: Intent, verdict: Verdict) -> tuple[Commit, Changes]:
    """Return the commit and the changes to make, whichever release wrote the intent."""
    if verdict.changes:
        return intent.commit, verdict.changes
    # An earlier release began this commit. It is finished in this release's format.
    manifest = replace(intent.commit.manifest, format=FORMAT_VERSION)
    return replace(intent.commit, manifest=manifest), Changes(intent.obsolete)
