"""Finished tasks that outlast their job, so that another run can reuse them.

- While a job runs, its tasks link their results into one folder of its scratch. Nothing is copied.
- When the job ends, or its scratch is found abandoned, that folder is renamed into the cache as a **run**.
- A task's files share a stem. One of them, its **record**, shows that the task is complete: it is written
  last and removed first.
- Only the cache's owner can enter it, since it holds the data and the code of jobs.
"""

import os
import re
import shutil
import stat
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import msgspec

from framework.blocks import unframed

FOLDER = "kept"  # in a job's scratch
ABOUT = "about"  # the file in a run that holds its About
# These are the suffixes of records. A task of the first kind is kept only so that its job can resume, until
# that job has succeeded. One of the second kind is kept for any job.
UNFINISHED, CACHED = ".task", ".cached"
KEEP_S = 7 * 24 * 3600
_RUN_NAME = re.compile(r"[0-9a-f]{16}-[0-9a-f]{12}")  # the job's identity, and a random part


class About(msgspec.Struct, frozen=True):
    """Describes a run: which job made it, and how its tasks are to be kept."""

    identity: str  # the same for each run of a job
    job: str
    name: str
    slots: int  # the number of slots that the job's input was divided for
    cache: bytes  # the folder that the run will go to
    limit_bytes: int  # the most that the whole cache may hold
    caches: bool  # whether some tasks are to be kept even if the job succeeds


class KeptTask(msgspec.Struct, frozen=True, order=True):
    """The files of one kept task. Tasks sort by when they were last used."""

    used_at: float
    size_bytes: int
    record: Path
    files: list[Path]

    @property
    def has_expired(self) -> bool:
        return has_expired(self.record, self.used_at)

    def remove(self) -> None:
        """Delete the task's files, its record first."""
        for path in (self.record, *self.files):
            path.unlink(missing_ok=True)


def has_expired(record: Path, used_at: float) -> bool:
    """Return whether a task that was kept only for a resume has gone unused for too long."""
    return record.suffix == UNFINISHED and time.time() - used_at > KEEP_S


def settle(folder: Path, *, succeeded: bool) -> None:
    """Move the kept tasks of a job that is over into the cache, if a later run may want them.

    A job that has succeeded needs no resume, so what it and its earlier runs kept for one is dropped.
    Whatever is still in `folder` afterwards may be deleted.
    """
    with suppress(OSError):  # A cache that cannot be written costs time, and nothing else.
        # A folder with no description cannot become a run, and another user's is not to be trusted.
        if not (about := about_of(folder)) or folder.stat().st_uid != os.getuid():
            return
        cache = Path(os.fsdecode(about.cache))
        if succeeded:
            for run in runs_in(cache):
                if run.name.startswith(about.identity):  # It is an earlier run of the same job.
                    _drop_unfinished(run)
                elif time.time() - run.stat().st_mtime > KEEP_S:
                    _drop_unfinished(run, only_expired=True)
            if not about.caches:
                return
            _drop_unfinished(folder)
        if tasks_in(folder) and make_private(cache):
            shutil.move(folder, cache / f"{about.identity}-{os.urandom(6).hex()}")
            trim(cache, about.limit_bytes)


def make_private(cache: Path) -> bool:
    """Make the cache's folder if it is missing, and return whether it is safe to use."""
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    return is_private(cache)


def is_private(cache: Path) -> bool:
    """Return whether a folder is this user's, and not writable by everyone.

    It may lie in a folder such as /var/tmp, where another user could have made it first.
    """
    with suppress(OSError):
        link, status = cache.lstat(), cache.stat()
        return link.st_uid == status.st_uid == os.getuid() and not status.st_mode & stat.S_IWOTH
    return False


def runs_in(cache: Path) -> list[Path]:
    """Return the folders of the cache's runs, without any that another user could have written."""
    if not is_private(cache):
        return []
    # The user may have named a folder that holds other things too.
    names = filter(_RUN_NAME.fullmatch, os.listdir(cache))
    return [cache / name for name in names if is_private(cache / name)]


def about_of(run: Path) -> About | None:
    """Return a run's description, or None if that is missing or damaged."""
    with suppress(OSError, ValueError):
        return msgspec.msgpack.decode(unframed((run / ABOUT).read_bytes()), type=About)
    return None


def tasks_in(run: Path) -> list[KeptTask]:
    """Return the tasks of a run that have a record, and so are complete."""
    stems: defaultdict[str, dict[Path, os.stat_result]] = defaultdict(dict)
    with suppress(FileNotFoundError):  # Another process may be trimming too.
        for path in run.iterdir():
            with suppress(FileNotFoundError):
                stems[path.stem][path] = path.stat()
    tasks = []
    for files in stems.values():
        size_bytes = sum(status.st_size for status in files.values())
        for path, status in files.items():
            if path.suffix in (UNFINISHED, CACHED):
                tasks.append(KeptTask(status.st_mtime, size_bytes, record=path, files=list(files)))
    return tasks


def shared_bytes(run: Path) -> int:
    """Return the size of the files that all of a run's tasks depend on, such as the job's code."""
    with suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in run.iterdir() if not path.suffix)
    return 0


def trim(cache: Path, limit_bytes: int) -> None:
    """Evict what has expired, and then the tasks that were used longest ago."""
    runs = runs_in(cache)
    staying: set[Path] = set()
    tasks = sorted((task for run in runs for task in tasks_in(run)), reverse=True)
    # The job may have failed for want of room, and the next will need as much.
    room_bytes = shutil.disk_usage(cache).free + sum(task.size_bytes for task in tasks)
    limit_bytes = min(limit_bytes, room_bytes // 2)
    for task in tasks:
        run = task.record.parent
        size_bytes = task.size_bytes + (0 if run in staying else shared_bytes(run))
        if task.has_expired or size_bytes > limit_bytes:
            task.remove()
        else:
            limit_bytes -= size_bytes
            staying.add(run)
    for run in set(runs) - staying:
        shutil.rmtree(run, ignore_errors=True)


def _drop_unfinished(run: Path, *, only_expired: bool = False) -> None:
    """Delete the tasks that are kept only for a resume, and the whole run if it has no others."""
    tasks = tasks_in(run)
    dropped = [task for task in tasks if task.record.suffix == UNFINISHED]
    if only_expired:
        dropped = [task for task in dropped if task.has_expired]
    if len(dropped) == len(tasks):
        shutil.rmtree(run, ignore_errors=True)
        return
    for task in dropped:
        task.remove()
    os.utime(run)  # `settle` then does not look through it again for a week.
