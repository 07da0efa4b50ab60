"""The commit of an output folder behind a URL, where nothing can be swapped.

    _temporary/JOB/claim     made at submission, and never again. It lets the job stage parts beside it.
    _temporary/JOB/verdict   "commit" or "abort", whichever is created first
    _temporary/commit.json   the intent of the one job whose turn it is

Whoever finds an intent rolls it forward. Several may do so at once, and each may stall at any request.

1. An intent or a verdict counts only if its job's claim is seen after it. So one that lands late is void.
2. Nothing outside `_temporary` changes before the verdict is "commit". From then on the commit is never
   undone, and no staged part is deleted until the manifest is in place.
3. The old manifest goes first and the new one comes last, so in between readers refuse the folder.
4. A commit revokes its rivals' claims, then its own, and only then gives up the intent. So while a
   job's claim is there, no later commit has begun.
5. Every change outside `_temporary` is conditional on a listing that was made before the claim was last
   seen. By 4, a request that arrives after a later commit finds its condition false or its source gone.
6. A request can still land late: a copy that had read its source, or any on a server with no conditions.
   The manifest records the version of each part as it was placed, so readers notice.
7. Among Parquet files `_SUCCESS` is empty, so no condition tells one job's from another's. A late delete
   may take a later job's away. Its parts stay whole. They are then read as a plain folder, and
   replaced as `_SUCCESS.parquet` lists them.
"""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import msgspec
from msgspec.structs import replace

from mapreduce.storage.inputs import is_skipped
from mapreduce.storage.layout import folders_of, leaves, stale_folders
from mapreduce.storage.manifest import MANIFEST, STAGING, Manifest, Part, carried_by, find_manifest
from mapreduce.storage.objects import Conflict, ObjectInfo, open_objects
from mapreduce.storage.output import INTENT, Intent

CLAIM = "claim"
VERDICT = "verdict"
COMMIT, ABORT = b"commit", b"abort"
MAX_ROUNDS = 20  # A round is lost only when another job has made progress.


class BucketFolder:
    def __init__(self, url: str) -> None:
        self.objects, path = open_objects(url)
        self.path = path.rstrip("/")
        self.finished: dict[str, Manifest] = {}  # by job, the commits that were seen to their end
        self.untidy: Exception | None = None  # why something was left in `_temporary`
        self._staging = f"{self.path}/{STAGING}"
        self._intent = f"{self._staging}/{INTENT}"

    def staged(self, job: str, name: str = "") -> str:
        return f"{self._staging}/{job}/{name}".rstrip("/")

    def entries(self, folder: str | None = None) -> dict[str, ObjectInfo]:
        return {entry.name: entry for entry in self.objects.children(folder or self.path)}

    def leaves(self, entries: dict[str, ObjectInfo]) -> dict[str, ObjectInfo]:
        """As `layout.leaves` names them, given the folder's own entries."""
        if not any(entry.is_folder and not is_skipped(name) for name, entry in entries.items()):
            return entries
        start = len(self.path) + 1
        if (below := self.objects.descendants(self.path)) is not None:
            found = {entry.path[start:]: entry for entry in below}
            return {path: found[path] for path in found if not any(map(is_skipped, path.split("/")[:-1]))}
        found = {}

        def listed(folder: str) -> dict[str, bool]:
            own = self.entries(f"{self.path}/{folder}") if folder else entries
            found.update({posixpath.join(folder, name): entry for name, entry in own.items()})
            return {name: entry.is_folder for name, entry in own.items() if name}

        return {path: found[path.rstrip("/")] for path in leaves(listed)}

    def manifest(self, of_job: str | None = None) -> Manifest | None:
        manifest = self._find_manifest(missing=None)
        return manifest if manifest and of_job in (None, manifest.job) else None

    def replaceable(self) -> Manifest | None:
        """The manifest, even if its empty `_SUCCESS` is lost. It counts only while no commit is pending."""
        return self._find_manifest(missing=b"")

    def _find_manifest(self, missing: bytes | None) -> Manifest | None:
        def read(path: str) -> bytes | None:
            return found[0] if (found := self.objects.get(path)) else missing

        return Manifest.decode(find_manifest(self.path, read, cache(self.entries)) or b"")

    def claim(self, job: str) -> None:
        self.objects.make_folder(self.staged(job))
        self.objects.create(self.staged(job, CLAIM), job.encode())

    def claimed(self, job: str) -> bool:
        return self.objects.get(self.staged(job, CLAIM)) is not None

    def propose(self, intent: Intent) -> None:
        self.objects.create(self._intent, msgspec.json.encode(intent))

    def pending(self) -> tuple[Intent, ObjectInfo] | None:
        if not (found := self.objects.get(self._intent)) or not found[0]:
            return None
        return msgspec.json.decode(found[0], type=Intent), found[1]

    def decide(self, job: str, wish: bytes) -> bytes:
        """The job's verdict, which is this one unless another came first."""
        if not (found := self.objects.get(path := self.staged(job, VERDICT))) and self.claimed(job):
            with suppress(FileNotFoundError):  # its folder has just gone, and its claim with it
                self.objects.create(path, wish)
            found = self.objects.get(path)
        if not found or not self.claimed(job):
            return ABORT
        if found[0] not in (COMMIT, ABORT):  # only object stores create a file and its content at once
            raise Conflict(f"the verdict of job {job} is still being written")
        return found[0]

    def recover(self) -> bool:
        """Finish the commit that is pending, and say whether there was one."""
        for conflicts in range(MAX_ROUNDS):
            if not (pending := self.pending()):
                return conflicts > 0
            intent, entry = pending
            job = intent.commit.manifest.job
            with suppress(Conflict):
                if committed := self.decide(job, COMMIT) == COMMIT:
                    self.finished[job] = self._roll_forward(intent)
                with self.tidying():
                    if committed:
                        self._discard_rivals(intent)
                    self.discard(job)
                    with suppress(Conflict):  # the intent is a later job's by now
                        self.objects.delete(entry)
                    self.objects.remove_folder(self._staging)
                return True
        raise OSError("its files keep changing while they are committed")

    def _roll_forward(self, intent: Intent) -> Manifest:
        manifest, objects = intent.commit.manifest, self.objects
        entries, staged = self.leaves(self.entries()), self.entries(self.staged(manifest.job))
        if present := self.manifest(manifest.job):
            return present
        if CLAIM not in staged:
            raise Conflict("the commit has ended")

        def place(pair: tuple[Part, str]) -> ObjectInfo:
            part, name = pair
            target = f"{self.path}/{part.name}"
            if name in staged:
                return objects.place(staged[name], target, entries.get(part.name))
            if (moved := objects.find(target)) and objects.xxh3(target) == part.xxh3:
                return moved
            raise OSError(f"the staged {part.name} of job {manifest.job} is lost. Empty the folder")

        if MANIFEST in entries:
            objects.delete(entries[MANIFEST])
        kept = {part.name for part in manifest.parts}
        if (carrier := manifest.carrier()) in entries and self._carries(carrier, manifest.job):
            kept.add(carrier)
        obsolete = (entries.keys() & {*intent.obsolete, carrier}) - kept
        objects.each(lambda name: objects.delete_part(entries[name], staged[CLAIM]), sorted(obsolete))
        paths = intent.commit.paths()
        for folder in stale_folders(intent.obsolete, paths):
            objects.remove_folder(f"{self.path}/{folder}")
        for folder in sorted(folders_of(paths)):
            objects.make_folder(f"{self.path}/{folder}")
        placed = objects.each(place, zip(manifest.parts, intent.commit.staged, strict=True))
        versions = {entry.path: entry.version for entry in placed}
        for name, content in replace(manifest, versions=versions).files(intent.commit.empty_table).items():
            objects.create(f"{self.path}/{name}", content)
        if not (present := self.manifest(manifest.job)):
            raise Conflict("another manifest has landed")
        return present

    def _carries(self, carrier: str, job: str) -> bool:
        found = self.objects.get(f"{self.path}/{carrier}")
        return bool(found and (manifest := Manifest.decode(carried_by(found[0]))) and manifest.job == job)

    def _discard_rivals(self, intent: Intent) -> None:
        """They saw the output that this job has replaced, so they can no longer commit."""
        rivals = [name for name, entry in self.entries(self._staging).items() if entry.is_folder]
        manifest = intent.commit.manifest
        job, prefix = manifest.job, posixpath.commonprefix([part.name for part in manifest.parts])
        copies = self._uploads(f"{self.path}/{prefix}")
        if self.claimed(job):  # Once our claim is gone, these may belong to later jobs.
            for rival in {*rivals} - {job}:
                self.discard(rival)
            self._abort(copies)

    def discard(self, job: str) -> None:
        """The claim goes first, so that a late attempt removes its own upload."""
        self.objects.remove(self.staged(job, CLAIM))
        self._abort(self._uploads(f"{self.staged(job)}/"))
        files = [entry.path for entry in self.objects.children(self.staged(job)) if not entry.is_folder]
        self.objects.each(self.objects.remove, files)
        self.objects.remove_folder(self.staged(job))
        self.objects.remove_folder(self._staging)

    def _uploads(self, prefix: str) -> list[Callable[[], None]]:
        with self.tidying():  # by itself, since it takes rights that writing does not
            return self.objects.uploads(prefix)
        return []

    def _abort(self, uploads: list[Callable[[], None]]) -> None:
        with self.tidying():
            self.objects.each(lambda abort: abort(), uploads)

    @contextmanager
    def tidying(self) -> Iterator[None]:
        """A clean-up that fails changes no outcome."""
        try:
            yield
        except Exception as error:
            self.untidy = error
