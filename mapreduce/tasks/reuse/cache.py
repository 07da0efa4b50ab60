"""Keeps each finished task, so that `resume=True` or `cache=True` can reuse it through `recall`.

A task is found again by a digest of what it reads. The digests of the job's code, and what its processes have
seen of the machine, are kept beside it. They are only compared when a later run asks.

A **candidate** is the running attempt, with the digests under which it is filed. Its **record** is the file
that describes it once it is kept. The **sight log** lists the files, variables and the like that its process
has looked at. `Keeping` has the job's settings for all this.
"""

import os
import pickle
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from framework.blocks import framed
from framework.errors import BlockLost, TaskError, WorkerFault
from framework.executor.context import TaskContext
from framework.home import task_cache as kept
from framework.plan import Rerun
from mapreduce.shipping.generators import STREAMS
from mapreduce.shipping.reuse.keeping import Keeping
from mapreduce.sizes import parse_size
from mapreduce.storage.folder import Folder
from mapreduce.storage.output import Committed, Output
from mapreduce.tasks.output.parts import Staged
from mapreduce.tasks.reuse import savepoints
from mapreduce.tasks.reuse.candidate import Candidate
from mapreduce.tasks.reuse.helping import packages
from mapreduce.tasks.reuse.records import CODE, RUNTIME, Record, link_or_copy
from mapreduce.tasks.reuse.savepoints import SAVEPOINT, Savepoint
from mapreduce.tasks.reuse.sight_log import SightLog

SIZE_SETTING, DEFAULT_SIZE = "MAPREDUCE_CACHE_SIZE", "10GB"
# The names of three statistics.
KEPT, REUSED, MAPS_REUSED = "tasks_kept", "tasks_reused", "map_tasks_reused"
COPY_SHARE = 0.02  # the share of a task's time that may go on copying parts that cannot be linked
SAVEPOINTS_IN_CACHE = 16  # The cache has room for so many of the largest.
AMPLE_BYTES = 64 << 20  # For less than this, the disk is not asked whether it has room.
_Outcome = TypeVar("_Outcome")


class _Held:
    """Counts the bytes that the tasks of one process have kept."""

    size_bytes = 0


def cache_size_bytes() -> int:
    """Return how large the cache may grow on this machine. 0 turns it off."""
    size = os.environ.get(SIZE_SETTING, "").strip() or DEFAULT_SIZE
    return 0 if size == "0" else parse_size(size, SIZE_SETTING)


class KeptTask:
    """Runs one attempt by way of the cache: reuses an earlier result, or runs the body and keeps its own."""

    def __init__(self, task: TaskContext, index: int, output: Output | None, keeping: Keeping) -> None:
        self._task = task
        self._candidate = Candidate(task, index, output, keeping)

    def run(self, body: Callable[[TaskContext], _Outcome], log: SightLog) -> _Outcome | None:
        """Give the task a result, and return what its body returns. A reused task returns None."""
        candidate = self._candidate
        if not candidate.is_asked_for or candidate.keeping.recomputes:
            return self._run_body(body, log)
        from mapreduce.tasks.reuse import recall  # Only a run that asks for reuse pays for this import.

        found = recall.look_up(candidate)
        if isinstance(found, recall.Miss):
            return self._run_body(body, log, rerun_reason=found.reason)
        if isinstance(found, recall.Saved):
            # A call that is replayed opens nothing, and yet depends on all that it opened the first time.
            log.add(found.sights)
            log.imported.update(found.record.imported)
            return self._run_body(body, log, rerun_reason="it went on from a savepoint", saved=found.results)
        recall.replay(found, candidate)
        self._task.stats.update({REUSED: 1, MAPS_REUSED: int(candidate.lineage.kind == "map")})
        with suppress(OSError, ValueError):
            self._folder()  # It is through this folder that the job's success frees the runs that it resumed.
        self._count_as_kept()
        return None

    def _run_body(
        self,
        body: Callable[[TaskContext], _Outcome],
        log: SightLog,
        *,
        rerun_reason: str | None = None,
        saved: Path | None = None,
    ) -> _Outcome | None:
        """Run the body, and have its result kept once that is published. A continuation is never kept."""
        task, candidate = self._task, self._candidate
        # A cached task may have another number in the next run, and so its random streams follow its key.
        follows_key = candidate.is_cached and bool(task.key)
        streams = STREAMS.get()
        streams.begin(task.key if follows_key else (task.attempt.stage, task.attempt.task), watching=True)
        started_at = time.monotonic()
        most_bytes = cache_size_bytes() // SAVEPOINTS_IN_CACHE
        savepoint = Savepoint(task, saved, self._new_results, partial(self._save, log), most_bytes)
        # The search for a record that crashes leaves others out, and must call the mapper.
        may_save = most_bytes and not task.assignment.follows_a_crash
        task.cleanup.callback(SAVEPOINT.reset, SAVEPOINT.set(savepoint if may_save else None))
        continuation = body(task)
        if continuation is None:
            log.settle()
            drew_from = streams.globals_drawn_from()
            if not follows_key and (drew_from or streams.has_own_generators()):
                task.depends_on_number = True
            record = self._record(log, drew_from)
            task.when_published = partial(self._keep, record, log, savepoint, time.monotonic() - started_at)
            if rerun_reason:
                step, kind = candidate.lineage.step, candidate.lineage.kind
                task.reruns.append(Rerun(f"{step}: {kind}" if step else kind, rerun_reason))
        if candidate.is_asked_for:
            task.stats.update({REUSED: 0, MAPS_REUSED: 0})  # The statistics then exist, if only as 0.
        return continuation

    def _record(self, log: SightLog, drew_from: list[str]) -> Record:
        """Return the record of the task as it stands."""
        task = self._task
        return Record(
            body=self._candidate.index,
            metrics=task.metrics(),
            imported=sorted(log.imported.union(packages())),
            drew_from=drew_from,
            has_parts="parts" in task.stats,
            log=log.name,
            log_bytes=log.size_bytes,
            stage=task.attempt.stage,
            number=task.attempt.task,
            may_move=not task.depends_on_number,
            side_effect=task.side_effect,
        )

    def _new_stem(self) -> str:
        return f"{self._candidate.inputs}-{self._candidate.place}-{os.urandom(4).hex()}"

    def _new_results(self) -> Path:
        return self._folder() / f"{self._new_stem()}{savepoints.SUFFIX}"

    def _save(self, log: SightLog, results: Path, size_bytes: int) -> None:
        """Write the record of a savepoint, in place of any earlier one."""
        log.settle()
        log.save(results.parent)
        record = replace(self._record(log, STREAMS.get().globals_drawn_from()), saved_bytes=size_bytes)
        results.with_suffix(".new").write_bytes(record.encode())
        results.with_suffix(".new").rename(results.with_suffix(kept.UNFINISHED))

    def _keep(
        self, record: Record, log: SightLog, savepoint: Savepoint, seconds: float, blocks: Path
    ) -> None:
        """Link the task's parts and its file of `blocks` into the job's folder, and write its record last.

        `seconds` is how long its body ran.
        """
        task, candidate = self._task, self._candidate
        stem = self._new_stem()
        # Not keeping a task costs the next run time, and must never cost this one its result.
        with suppress(OSError, ValueError, TaskError, BlockLost, WorkerFault, Committed):
            if not self._has_room(task.blocks.size_bytes, task.stats.get("output_bytes", 0)):
                return
            folder = self._folder()
            log.save(folder)
            for number, staged in enumerate(record.parts_in(blocks)):
                seconds -= self._keep_part(staged, folder / f"{stem}.{number}", seconds)
            link_or_copy(blocks, folder / f"{stem}.blocks")
            suffix = kept.CACHED if candidate.is_cached else kept.UNFINISHED
            with open(folder / f"{stem}{suffix}", "wb", buffering=0) as file:
                file.write(record.encode())
            self._count_as_kept()
            if savepoint.path:
                savepoint.path.with_suffix(kept.UNFINISHED).unlink(missing_ok=True)
                savepoint.path.unlink()

    def _count_as_kept(self) -> None:
        """Count the task among those that a failed job says it has saved, if it is worth resuming for."""
        if not (self._candidate.lineage.is_minor or self._task.side_effect):
            self._task.stats[KEPT] += 1

    def _has_room(self, block_bytes: int, part_bytes: int) -> bool:
        """Return whether the cache's limit and the disk allow for a result of this size.

        Links count at their full size, since they hold on to blocks that the job would have freed, between
        stages or at a checkpoint.
        """
        task, site = self._task, self._task.site
        held = site.memo.get(_Held)
        held.size_bytes += block_bytes + part_bytes
        held_bytes = max(held.size_bytes, task.assignment.linked_bytes)
        # After a checkpoint, the links also hold the blocks that it would have freed.
        if task.attempt.generation:
            held_bytes += int(task.earlier.stats.get("block_bytes", 0))
        limit_bytes = cache_size_bytes()
        if not self._candidate.is_cached and held_bytes > limit_bytes:
            return False
        is_ample = held_bytes < AMPLE_BYTES or shutil.disk_usage(site.folder).free > 2 * held_bytes
        return is_ample and len(site.shared) + block_bytes + part_bytes < limit_bytes

    def _folder(self) -> Path:
        """Return the folder of the job's kept tasks. The first task to ask makes and describes it."""
        site, keeping = self._task.site, self._candidate.keeping
        folder = site.folder / kept.FOLDER
        with suppress(FileExistsError):  # Another task was first.
            folder.mkdir(mode=0o700)
            code = pickle.dumps((keeping.code, keeping.bodies))
            (folder / CODE).write_bytes(framed(msgspec.msgpack.encode((RUNTIME, code))))
            caches = any(body.is_cached for body in keeping.bodies)
            about = kept.About(
                identity=keeping.identity,
                job=self._task.attempt.job,
                name=keeping.name,
                slots=keeping.slots,
                cache=os.fsencode(site.cache or ""),
                limit_bytes=cache_size_bytes(),
                caches=caches,
            )
            (folder / kept.ABOUT).write_bytes(framed(msgspec.msgpack.encode(about)))
        return folder

    def _keep_part(self, staged: Staged, path: Path, seconds: float) -> float:
        """Link or copy a part to `path`, and return how many of the task's `seconds` that has used up.

        A link is free. A copy that no one has asked for must be cheap beside running the task again.
        """
        output, is_near = self._candidate.output, False
        assert output
        if isinstance(output, Folder):
            with suppress(OSError):
                os.link(output.staging / staged.file, path)
                return 0
            is_near = output.staging.exists()
        copy_s = _time_to_copy_s(staged.size_bytes, is_near=is_near)
        # A run into an existing table may well be refused at its commit, with all its work done.
        is_wanted = self._candidate.is_asked_for or output.permit.is_in_doubt
        if not is_wanted and copy_s > COPY_SHARE * seconds:
            raise OSError("the task is quick to run again")
        with output.open(staged.file, self._task) as part, path.open("wb") as copy:
            shutil.copyfileobj(part, copy, 1 << 20)
        return copy_s / COPY_SHARE


def _time_to_copy_s(size_bytes: int, *, is_near: bool) -> float:
    """Estimate how long a part takes to copy, from this machine's disk or else over the network."""
    if is_near:
        return 0.0002 + size_bytes / 500e6
    return 0.01 + size_bytes / 50e6
