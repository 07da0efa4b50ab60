"""Scratch folders that do not outlive their process for long, however it dies."""

import errno
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from framework.errors import DISK_FULL, ClusterError
from framework.home import task_cache
from framework.system.locks import lock, try_lock
from framework.system.machine import kernel_ids

PREFIX = "mapreduce-scratch-"
KEEP_S = 7 * 24 * 3600
SETTING = "MAPREDUCE_SCRATCH, or --scratch for a worker"
# Where a scratch folder has its jobs' kept tasks. The second pattern is for the scratch of an ssh host.
_KEPT_TASKS = f"job-*/{task_cache.FOLDER}", f"scratch/{PREFIX}*/job-*/{task_cache.FOLDER}"


def named_root(named: str | os.PathLike[str] | None = None) -> Path | None:
    """Return the folder that `named` or else the environment chooses for scratch, or None if neither does."""
    root = os.fspath(named or os.environ.get("MAPREDUCE_SCRATCH", ""))
    if "://" in root:  # The message leaves the URL out, since it may hold a password.
        raise ClusterError("The scratch must be a folder. Only a job on Dask takes a URL, in scratch=.")
    return Path(os.path.expanduser(root)) if root else None


def root_of(path: Path) -> Path:
    """Return the folder that was chosen for the scratch in which `path` lies."""
    for folder in (path, *path.parents):
        if folder.name.startswith(PREFIX):
            return folder.parent
    return path.parent


def explain_unwritable(path: Path, error: OSError, worker: str = "") -> str:
    """Say why a file in the scratch could not be written, and what to do."""
    folder = f"the scratch folder {root_of(path)}"
    if worker:
        folder += f" on worker {worker}"
    if error.errno in DISK_FULL:
        return f"{folder} is full ({error.strerror}). Free some space, or choose another with {SETTING}."
    return f"{folder} cannot be written ({error.strerror}). Choose another with {SETTING}."


def explain_damage(path: Path, error: OSError | ValueError) -> str:
    """Say how a file in the scratch failed to give back what was written, and what to do."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return (
            "too many files are open for the task to use its scratch. "
            "Close those that your code opens, or raise `ulimit -n`"
        )
    problem = f"unusable ({error.strerror})" if isinstance(error, OSError) else str(error)
    return (
        f"the file {path.name} in the scratch folder {root_of(path)} is {problem}. "
        f"Check that disk, or choose another folder with {SETTING}"
    )


class Scratch:
    """A private folder under `root`. Making one clears those whose owners have died."""

    def __init__(self, root: Path, advice: str = f"Set {SETTING}.") -> None:
        self.path = root.absolute() / f"{PREFIX}{os.urandom(6).hex()}"
        try:
            root.mkdir(parents=True, exist_ok=True)
            ours = kernel_ids()
            sweep(root, ours)
            self.path.mkdir(mode=0o700)
            # The file is locked before it has the name that a sweep looks for.
            self._lock = lock(self.path / "lock.new")
            (self.path / "owner").write_text("\n".join(ours))
            (self.path / "lock.new").rename(self.path / "lock")
        except OSError as error:
            raise ClusterError(f"Cannot use {root} for scratch: {error.strerror}. {advice}") from None

    def keep(self, job: str) -> None:
        """Spare the folder for a job that goes on without this process, until its end or for a week."""
        (self.path / "keep").write_text(job)

    def remove(self) -> None:
        """Delete the folder with all that is in it."""
        shutil.rmtree(self.path, ignore_errors=True)
        self._lock.close()


def sweep_after_jobs(root: Path, has_ended: Callable[[str], bool]) -> None:
    """Clear the folders that were spared for jobs which have ended since."""
    for keep in root.glob(f"{PREFIX}*/keep"):
        with suppress(OSError):  # It is another user's, or another sweep was faster.
            if held := try_lock(keep.with_name("lock")):
                held.close()
                if has_ended(keep.read_text()):
                    keep.unlink()
                    sweep(root)


def sweep(root: Path, ours: set[str] | None = None) -> None:
    """Clear the folders whose owners have died, but keep the tasks that they had finished.

    Only folders that were made on this machine are cleared. `ours` is the result of `kernel_ids`, by which
    those are recognised, if the caller has it already.
    """
    ours = ours or kernel_ids()
    for path in root.glob(f"{PREFIX}*/lock"):
        with suppress(OSError):  # It is another user's, or another sweep was faster.
            keep, owner = path.with_name("keep"), path.with_name("owner")
            # On some shared file systems, another machine's lock looks free from here.
            if owner.exists() and ours.isdisjoint(owner.read_text().splitlines()):
                continue
            # The folder was spared for a job that goes on without its owner.
            if keep.exists() and time.time() - keep.stat().st_mtime < KEEP_S:
                continue
            if held := try_lock(path):
                with held:
                    _clear(path.parent)


def _clear(scratch: Path) -> None:
    """Move an abandoned scratch folder's kept tasks into the cache, and delete the rest."""
    for pattern in _KEPT_TASKS:
        for folder in list(scratch.glob(pattern)):
            task_cache.settle(folder, succeeded=False)
    shutil.rmtree(scratch)
