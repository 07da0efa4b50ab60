"""An output folder behind a URL, where nothing can be swapped.

Parts are staged under `_temporary/JOB/`, beside a claim that lets the job's tasks write there. The first job
to create `_temporary/commit.json` commits: whoever finds that file copies the parts into place, writes the
manifest last, and deletes `_temporary`.
"""

import glob
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import msgspec

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.errors import JobFailed
from mapreduce.files.output import (
    INTENT,
    MANIFEST,
    STAGING,
    Commit,
    CommitCutShort,
    Committed,
    Manifest,
    Output,
    Part,
    Request,
    check_apart,
    check_replaceable,
)
from mapreduce.files.urls import connect, explained

CLAIM = "claim"
COPIES_AT_ONCE = 16


class _Intent(msgspec.Struct):
    commit: Commit
    replaces: str | None
    obsolete: tuple[str, ...]


@dataclass(frozen=True)
class Bucket(Output):
    @contextmanager
    def create(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        # Through the scratch folder, so that a task that fails has begun no upload.
        with tempfile.TemporaryFile(dir=task.scratch) as file:
            yield file
            file.seek(0)
            with self._errors():
                folder = _Folder(self.name)
                self._check_claim(folder)
                with folder.system.open(path := f"{folder.staging}/{self.job}/{staged}", "wb") as upload:
                    shutil.copyfileobj(file, upload, 1 << 20)
                if not folder.claimed(self.job):  # the job has ended meanwhile, and was tidied up after
                    folder.remove([path])
                    self._check_claim(folder)

    @contextmanager
    def open(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        with tempfile.TemporaryFile(dir=task.scratch) as file:
            with self._errors():
                folder = _Folder(self.name)
                self._check_claim(folder)
                with folder.system.open(f"{folder.staging}/{self.job}/{staged}", "rb") as download:
                    shutil.copyfileobj(download, file, 1 << 20)
            file.seek(0)
            yield file

    def remove(self, staged: str, task: TaskContext) -> None:
        with self._errors():
            folder = _Folder(self.name)
            folder.remove([f"{folder.staging}/{self.job}/{staged}"])

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        with self._errors():
            folder = _Folder(self.name)
            folder.mend()
            self._check_claim(folder)
            self.check_turn(present := folder.manifest())
            obsolete = tuple(part.name for part in present.parts) if present else ()
            for name in folder.sizes().keys() & {part.name for part in commit.manifest.parts} - {*obsolete}:
                raise TaskError(f"Job failed: {name} has appeared in {self.name}, and no job wrote it.")
            with suppress(FileExistsError):
                intent = msgspec.json.encode(_Intent(commit, self.replaces, obsolete))
                folder.system.pipe_file(folder.intent, intent, mode="create")
            folder.mend()
            if (present := folder.manifest()) and present.job == self.job:
                return present
            self.check_turn(present)
            raise TaskError(f"Job failed: its parts were removed from {self.name} before the commit.")

    def _check_claim(self, folder: "_Folder") -> None:
        if folder.claimed(self.job):
            return
        if (present := folder.manifest()) and present.job == self.job:
            raise Committed(present)
        self.check_turn(present)
        raise TaskError(
            f"Job failed: a worker does not see the job's folder in {self.name}. "
            "Does that URL lead to the same place on every machine?"
        )

    def _errors(self) -> AbstractContextManager[None]:
        return explained(TaskError, "Job failed: cannot write to", self.name)

    def abandon(self, store_token: str | None = None) -> Manifest | None:
        try:
            folder = _Folder(self.name)
            try:
                folder.mend()
            except OSError:
                folder.withdraw(self.job)
            folder.discard(f"{folder.staging}/{self.job}")
            return present if (present := folder.manifest()) and present.job == self.job else None
        except CommitCutShort:
            raise
        except Exception:
            return None  # the job's own error says more

    def path_of(self, part: Part) -> str:
        return f"{self.name.rstrip('/')}/{part.name}"


def open_bucket(request: Request) -> Bucket:
    folder = _Folder(request.folder)
    if glob.has_magic(folder.path) or request.folder.startswith(("http://", "https://")):
        raise ValueError("the output must be a plain folder, not a pattern or a web page")
    check_apart(request, folder.system.unstrip_protocol(folder.path).removeprefix("file://"))
    if folder.system.isfile(folder.path):
        raise ValueError("it is a file, and the output is a folder")
    folder.mend()
    present, sizes = folder.manifest(), folder.sizes()
    check_replaceable(request, sizes, present, lambda part: sizes[part.name] == part.size_bytes)
    if present and not request.overwrite:
        raise JobFailed(
            f"Cannot write to {request.folder}: it holds an earlier run's output, which cannot be swapped "
            "for the new one in one step there. Choose another folder, or set overwrite=True."
        )
    if not folder.flat:
        folder.system.makedirs(f"{folder.staging}/{request.job}", exist_ok=True)
    folder.system.pipe_file(f"{folder.staging}/{request.job}/{CLAIM}", b"")
    return Bucket(request.folder, request.job, request.origin, present.job if present else None)


class _Folder:
    def __init__(self, url: str) -> None:
        self.system, path = connect(url)
        self.path = path.rstrip("/")
        self.staging = f"{self.path}/{STAGING}"
        self.intent = f"{self.staging}/{INTENT}"
        self.flat = bool(self.system.async_impl)  # an object store, with neither folders nor renames

    def _read(self, path: str) -> bytes | None:
        self.system.invalidate_cache()
        try:
            with self.system.open(path, "rb") as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None

    def manifest(self) -> Manifest | None:
        return Manifest.decode(self._read(f"{self.path}/{MANIFEST}") or b"")

    def claimed(self, job: str) -> bool:
        return self._read(f"{self.staging}/{job}/{CLAIM}") is not None

    def sizes(self) -> dict[str, int]:
        self.system.invalidate_cache()
        try:
            entries = self.system.ls(self.path, detail=True)
        except FileNotFoundError:
            return {}
        sizes = {entry["name"].removeprefix(self.path).strip("/"): entry["size"] for entry in entries}
        return {name: size_bytes for name, size_bytes in sizes.items() if name}  # not the folder's marker

    def _decided(self) -> _Intent | None:
        content = self._read(self.intent)
        return msgspec.json.decode(content, type=_Intent) if content else None

    def withdraw(self, job: str) -> None:
        """Give up a commit that cannot be finished, so that no mixture of parts stays."""
        if (intent := self._decided()) and intent.commit.manifest.job == job:
            if not self.manifest():
                if intent.replaces:
                    raise CommitCutShort  # the staged parts are all that there is now
                self.remove(f"{self.path}/{part.name}" for part in intent.commit.manifest.parts)
            self.remove([self.intent])

    def mend(self) -> None:
        """Carry out the commit that has been decided, if any. Every step can be repeated."""
        if not (intent := self._decided()):
            return
        manifest, present = intent.commit.manifest, self.manifest()
        if not present or present.job != manifest.job:
            if (present and present.job != intent.replaces) or not self.claimed(manifest.job):
                self.remove([self.intent])  # it came too late
                return
            names = [part.name for part in manifest.parts]
            self.remove([f"{self.path}/{MANIFEST}"] if present else [])
            self.remove(f"{self.path}/{name}" for name in {*intent.obsolete} - {*names})
            self._each(
                lambda pair: self._place(manifest, *pair),
                zip(manifest.parts, intent.commit.staged, strict=True),
            )
            self.system.pipe_file(f"{self.path}/{MANIFEST}", manifest.encode())
        # Any other job that is staging here saw an earlier run, so it can no longer commit.
        self.discard(self.staging)

    def _place(self, manifest: Manifest, part: Part, staged: str) -> None:
        source, target = f"{self.staging}/{manifest.job}/{staged}", f"{self.path}/{part.name}"
        try:
            (self.system.cp_file if self.flat else self.system.mv)(source, target)
        except OSError:
            self.system.invalidate_cache()
            if self.system.exists(source) or self.system.size(target) != part.size_bytes:
                raise  # else another attempt has placed it

    def discard(self, staging: str) -> None:
        """Claims go first, so that a late attempt removes its own upload. The intent goes last."""

        def files() -> list[str]:
            self.system.invalidate_cache()
            return [path for path in self.system.find(staging) if path != self.intent]

        self.remove(path for path in files() if path.endswith(f"/{CLAIM}"))
        if "s3" in self.system.protocol:
            with suppress(PermissionError):  # it takes rights that writing does not
                self._abort_uploads(staging)
        self.remove(files())
        self.remove([self.intent] if staging == self.staging else [])
        if not self.flat:
            with suppress(OSError):
                self.system.rm(staging, recursive=True)
                self.system.rmdir(self.staging)

    def _abort_uploads(self, staging: str) -> None:
        """Those of attempts that were killed. No listing shows them, but they are charged for."""
        bucket, prefix, _ = self.system.split_path(staging)
        more = True
        while more:
            page = self.system.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=f"{prefix}/")
            for upload in page.get("Uploads", ()):
                with suppress(FileNotFoundError):
                    self.system.abort_mpu(bucket, upload["Key"], upload["UploadId"])
            more = page.get("IsTruncated", False)

    def remove(self, paths: Iterable[str]) -> None:
        def remove(path: str) -> None:
            with suppress(FileNotFoundError):
                self.system.rm_file(path)

        self._each(remove, paths)

    def _each(self, action: Callable[[Any], None], items: Iterable[Any]) -> None:
        with ThreadPoolExecutor(COPIES_AT_ONCE if self.flat else 1) as pool:
            list(pool.map(action, items))
