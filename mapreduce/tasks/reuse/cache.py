"""Keeps each finished task, so that `resume=True` or `cache=True` can reuse it. `recall` does that.

A task is found again by a digest of what it reads. The digests of the job's code, and what its processes have
seen of the machine, are kept beside it. They are only compared when a later run asks.
"""

import os
import pickle
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from framework.blocks import framed, locate, unframed
from framework.errors import BlockLost, TaskError, WorkerFault
from framework.executor.context import TaskContext
from framework.home import task_cache as kept
from framework.plan import Metrics, Rerun
from framework.release import RELEASE
from mapreduce.shipping.fingerprint import JobCode, Scope
from mapreduce.shipping.generators import STREAMS
from mapreduce.sizes import parse_size
from mapreduce.storage.folder import Folder
from mapreduce.storage.output import Committed, Output
from mapreduce.tasks.output.parts import Staged
from mapreduce.tasks.reuse.sight_log import SightLog

CODE = "code"  # a file of a kept run
RUNTIME = f"mapreduce {RELEASE} on Python {sys.version.split()[0]}"
SIZE_SETTING, DEFAULT_SIZE = "MAPREDUCE_CACHE_SIZE", "10GB"
KEPT, REUSED, MAPS_REUSED = "tasks_kept", "tasks_reused", "map_tasks_reused"
COPY_SHARE = 0.02  # of a task's time, for copying parts that cannot be linked
AMPLE_BYTES = 64 << 20  # so little that the disk is not asked whether it has room
_Outcome = TypeVar("_Outcome")


class Lineage(msgspec.Struct, frozen=True):
    """Says which step one of the job's bodies belongs to, and what it follows from."""

    step: str
    kind: str  # of its stages, such as "map"
    reads: tuple[int, ...]  # the bodies that make its input
    is_cached: bool
    is_minor: bool = False  # It only prepares the work of other stages, as counting lines does.


class Keeping(msgspec.Struct):
    """What a job's tasks know of how they are kept and reused. It travels in the code bundle."""

    identity: str = ""
    name: str = ""
    slots: int = 0  # that the input was divided for
    resumes: bool = False
    recomputes: bool = False  # The cache is renewed, and not read.
    bodies: list[Lineage] = []
    surveys: set[str] = set()  # stages that only tell a task more of its own file
    contents: dict[str, bytes] = {}  # of side files that do not go by their stamps
    outputs: list[str] = []  # the folders that it writes
    # These are filled in when the job's code is packed.
    code: JobCode | None = None
    scope: Scope = Scope()


class Record(msgspec.Struct, frozen=True):
    """Lies beside a kept task's blocks and parts."""

    body: int
    metrics: Metrics
    imported: list[str]  # the packages that its process had loaded
    drew_from: list[str]  # the libraries whose global random generators it has used
    has_parts: bool
    log: str  # the file that has what its process has seen
    log_bytes: int  # how much of that the process had seen by the end of this task
    stage: str = ""
    number: int = 0  # in that stage
    may_move: bool = False  # Its result would have been the same in another place.
    side_effect: str = ""  # If there is one, the task is kept only to say why it must be run again.

    def encode(self) -> bytes:
        return framed(msgspec.msgpack.encode(self))

    @staticmethod
    def decode(stored: bytes) -> "Record":
        return msgspec.msgpack.decode(unframed(stored), type=Record)


class _Held:
    """How much the tasks of one process have kept."""

    size_bytes = 0


def cache_size_bytes() -> int:
    size = os.environ.get(SIZE_SETTING, "").strip() or DEFAULT_SIZE
    return 0 if size == "0" else parse_size(size, SIZE_SETTING)


class KeptTask:
    """One attempt's dealings with the cache."""

    def __init__(self, task: TaskContext, index: int, output: Output | None, keeping: Keeping) -> None:
        self.task, self.index, self.output, self.keeping = task, index, output, keeping
        self.lineage = keeping.bodies[index]
        self.is_cached = self.lineage.is_cached
        self.is_asked_for = self.is_cached or keeping.resumes
        attempt = task.attempt
        sources = [
            (stage, [source.content for source in sources])
            for stage, sources in task.sources.items()
            if stage not in keeping.surveys
        ]
        own = task.key or (attempt.stage, attempt.task, task.stage_tasks, task.args)
        counters = sorted(task.earlier.counters.items())
        self.inputs = xxh3_128_hexdigest(msgspec.msgpack.encode((own, sorted(sources), counters)))
        self.place = xxh3_64_hexdigest(f"{keeping.identity} {attempt.stage} {attempt.task}".encode())

    def run(self, body: Callable[[TaskContext], _Outcome], log: SightLog) -> _Outcome | None:
        task = self.task
        reason: str | None = None
        if self.is_asked_for and not self.keeping.recomputes:
            from mapreduce.tasks.reuse.recall import recall

            if (reason := recall(self)) is None:
                with suppress(OSError, ValueError):
                    self._folder()  # by which the job's success will free the runs that it has resumed
                self._count_as_kept()
                return None
        # A cached task may have another number in the next run, and so its streams follow its key.
        follows_key = self.is_cached and task.key
        streams = STREAMS.get()
        streams.begin(follows_key or (task.attempt.stage, task.attempt.task), watching=True)
        started_at = time.monotonic()
        if (continuation := body(task)) is None:
            log.settle()
            drew_from = streams.globals_drawn_from()
            task.depends_on_number |= (bool(drew_from) or streams.has_own_generators()) and not follows_key
            record = self._record(log, drew_from)
            task.when_published = partial(self._keep, record, log, time.monotonic() - started_at)
            if reason:
                step, kind = self.lineage.step, self.lineage.kind
                task.reruns.append(Rerun(f"{step}: {kind}" if step else kind, reason))
        if self.is_asked_for:
            task.stats.update({REUSED: 0, MAPS_REUSED: 0})
        return continuation

    def _record(self, log: SightLog, drew_from: list[str]) -> Record:
        task = self.task
        return Record(
            self.index,
            task.metrics(),
            imported=[name for name in sys.modules.copy() if "." not in name and name.isascii()],
            drew_from=drew_from,
            has_parts="parts" in task.stats,
            log=log.name,
            log_bytes=log.size_bytes,
            stage=task.attempt.stage,
            number=task.attempt.task,
            may_move=not task.depends_on_number,
            side_effect=task.side_effect,
        )

    def _keep(self, record: Record, log: SightLog, seconds: float, blocks: Path) -> None:
        task = self.task
        stem = f"{self.inputs}-{self.place}-{os.urandom(4).hex()}"
        # Not keeping a task costs the next run time, and must never cost this one its result.
        with suppress(OSError, ValueError, TaskError, BlockLost, WorkerFault, Committed):
            if not self._has_room(task.blocks.size_bytes, task.stats.get("output_bytes", 0)):
                return
            folder = self._folder()
            log.save(folder)
            for number, staged in enumerate(parts_in(blocks) if record.has_parts else ()):
                seconds -= self._keep_part(staged, folder / f"{stem}.{number}", seconds)
            link_or_copy(blocks, folder / f"{stem}.blocks")
            suffix = kept.CACHED if self.is_cached else kept.UNFINISHED
            with open(folder / f"{stem}{suffix}", "wb", buffering=0) as file:
                file.write(record.encode())
            self._count_as_kept()

    def _count_as_kept(self) -> None:
        """Count the task among those that a failed job says it has saved, if it is worth resuming for."""
        if not (self.lineage.is_minor or self.task.side_effect):
            self.task.stats[KEPT] += 1

    def _has_room(self, block_bytes: int, part_bytes: int) -> bool:
        """The links hold on to blocks that the job would have freed, between stages or at a checkpoint."""
        task, site = self.task, self.task.site
        held = site.memo.get(_Held)
        held.size_bytes += block_bytes + part_bytes
        held_bytes = max(held.size_bytes, task.assignment.linked_bytes)
        if task.attempt.generation:
            held_bytes += int(task.earlier.stats.get("block_bytes", 0))
        limit_bytes = cache_size_bytes()
        if not self.is_cached and held_bytes > limit_bytes:
            return False
        is_ample = held_bytes < AMPLE_BYTES or shutil.disk_usage(site.folder).free > 2 * held_bytes
        return is_ample and len(site.shared) + block_bytes + part_bytes < limit_bytes

    def _folder(self) -> Path:
        site, keeping = self.task.site, self.keeping
        folder = site.folder / kept.FOLDER
        with suppress(FileExistsError):  # Another task was first.
            folder.mkdir(mode=0o700)
            code = pickle.dumps((keeping.code, keeping.bodies))
            (folder / CODE).write_bytes(framed(msgspec.msgpack.encode((RUNTIME, code))))
            caches = any(body.is_cached for body in keeping.bodies)
            job = keeping.identity, self.task.attempt.job, keeping.name, keeping.slots
            about = kept.About(*job, os.fsencode(site.cache or ""), cache_size_bytes(), caches)
            (folder / kept.ABOUT).write_bytes(framed(msgspec.msgpack.encode(about)))
        return folder

    def _keep_part(self, staged: Staged, path: Path, seconds: float) -> float:
        """A copy must be paid for with some of the task's `seconds`. Returns how many it took."""
        output, is_near = self.output, False
        assert output
        if isinstance(output, Folder):
            with suppress(OSError):
                os.link(output.staging / staged.file, path)
                return 0
            is_near = output.staging.exists()
        copy_s = 0.0002 + staged.size_bytes / 500e6 if is_near else 0.01 + staged.size_bytes / 50e6
        # A run into an existing table may well be refused at its commit, with all its work done.
        is_wanted = self.is_asked_for or output.permit.is_in_doubt
        if not is_wanted and copy_s > COPY_SHARE * seconds:
            raise OSError("the task is quick to run again")
        with output.open(staged.file, self.task) as part, path.open("wb") as copy:
            shutil.copyfileobj(part, copy, 1 << 20)
        return copy_s / COPY_SHARE


def parts_in(blocks: Path) -> list[Staged]:
    """Return the parts that a task has written, given the file of its blocks."""
    return [msgspec.msgpack.decode(frame, type=Staged) for frame in locate(blocks, "", 0).frames()]


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # across file systems, or on one that has no links
        shutil.copyfile(source, target)
