"""Finished tasks that outlast their job, so that another run can reuse them.

- While a job runs, its tasks link their results into one folder of its scratch. Nothing is copied.
- When the job ends, or its scratch is found abandoned, that folder is renamed into the cache as a **run**.
- A task's files share a stem. Its record is written last and removed first.
- Only the cache's owner can enter it, since it holds the data and the code of jobs.
"""

import os
import shutil
import stat
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import msgspec

from framework.blocks import unframed

FOLDER = "kept"  # in a job's scratch
ABOUT = "about"
# The suffixes of records. The first kind is kept until the job has succeeded, and the second for any job.
UNFINISHED, CACHED = ".task", ".cached"
KEEP_S = 7 * 24 * 3600


class About(msgspec.Struct, frozen=True):
    identity: str  # the same for each run of a job
    job: str
    name: str
    slots: int  # that its input was divided for
    cache: bytes  # the folder that the run will go to
    limit_bytes: int  # for that whole folder
    caches: bool  # Some of its tasks are to be kept even if it succeeds.


class KeptTask(msgspec.Struct, frozen=True, order=True):
    used_at: float
    size_bytes: int
    record: Path
    files: list[Path]

    @property
    def has_expired(self) -> bool:
        return has_expired(self.record, self.used_at)

    def remove(self) -> None:
        for path in (self.record, *self.files):
            path.unlink(missing_ok=True)


def has_expired(record: Path, used_at: float) -> bool:
    return record.suffix == UNFINISHED and time.time() - used_at > KEEP_S


def settle(folder: Path, *, succeeded: bool) -> None:
    """For the kept folder of a job that is over. What is still there afterwards may be deleted."""
    with suppress(OSError):  # A cache that cannot be written costs time, and nothing else.
        if not (about := about_of(folder)) or folder.stat().st_uid != os.getuid():
            return
        cache = Path(os.fsdecode(about.cache))
        if succeeded:
            for run in runs_in(cache):
                if run.name.startswith(about.identity) or time.time() - run.stat().st_mtime > KEEP_S:
                    _drop_unfinished(run, only_expired=not run.name.startswith(about.identity))
            if not about.caches:
                return
            _drop_unfinished(folder)
        if tasks_in(folder) and make_private(cache):
            shutil.move(folder, cache / f"{about.identity}-{os.urandom(6).hex()}")
            trim(cache, about.limit_bytes)


def make_private(cache: Path) -> bool:
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    return is_private(cache)


def is_private(cache: Path) -> bool:
    """It may lie in a folder such as /var/tmp, where another user could have made it first."""
    with suppress(OSError):
        link, status = cache.lstat(), cache.stat()
        return link.st_uid == status.st_uid == os.getuid() and not status.st_mode & stat.S_IWOTH
    return False


def runs_in(cache: Path) -> list[Path]:
    names = os.listdir(cache) if is_private(cache) else []
    return [cache / name for name in names if _is_run(name) and is_private(cache / name)]


def _is_run(name: str) -> bool:
    """The user may have named a folder that holds other things too."""
    return len(name) == 29 and name[16] == "-" and not name.replace("-", "", 1).strip("0123456789abcdef")


def about_of(run: Path) -> About | None:
    with suppress(OSError, ValueError):
        return msgspec.msgpack.decode(unframed((run / ABOUT).read_bytes()), type=About)
    return None


def tasks_in(run: Path) -> list[KeptTask]:
    stems: defaultdict[str, dict[Path, os.stat_result]] = defaultdict(dict)
    with suppress(FileNotFoundError):  # Another process may be trimming too.
        for path in run.iterdir():
            with suppress(FileNotFoundError):
                stems[path.stem][path] = path.stat()
    return [
        KeptTask(files[record].st_mtime, sum(status.st_size for status in files.values()), record, [*files])
        for files in stems.values()
        for record in files
        if record.suffix in (UNFINISHED, CACHED)
    ]


def shared_bytes(run: Path) -> int:
    """Of what all its tasks depend on, such as the job's code."""
    with suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in run.iterdir() if not path.suffix)
    return 0


def trim(cache: Path, limit_bytes: int) -> None:
    """Evict what has expired, and then the tasks that were used longest ago."""
    runs, staying = runs_in(cache), set[Path]()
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
    tasks = tasks_in(run)
    dropped = [t for t in tasks if (t.has_expired if only_expired else t.record.suffix == UNFINISHED)]
    if len(dropped) == len(tasks):
        shutil.rmtree(run, ignore_errors=True)
        return
    for task in dropped:
        task.remove()
    os.utime(run)  # so that it is not looked through again for a week
