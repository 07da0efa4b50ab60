"""How a command ended, and whose fault a failure is."""

import errno
import os
import shlex
import signal
from contextlib import suppress
from pathlib import Path

from framework.errors import TaskError, TaskKilled, WorkerFault

STDERR_TAIL_BYTES = 4000
_KILLED, _NOT_FOUND = 128 + signal.SIGKILL, 127
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


def recording_statuses(text: str, path: Path) -> str:
    """Not pipefail, which would change what the user's own `if a | b` means."""
    return f'{text}\n\necho "$? ${{PIPESTATUS[*]}}" >{shlex.quote(str(path))}; wait'


def recorded_statuses(path: Path, returncode: int) -> tuple[int, ...]:
    """Of each command in the last pipeline."""
    with suppress(FileNotFoundError, ValueError):  # It left by `exit`, or by a signal.
        last, *each = map(int, path.read_text().split())
        return *each[:-1], last
    return (returncode if returncode >= 0 else 128 - returncode,)


def failure(
    command: str, status: int, statuses: tuple[int, ...], said: str, place: str, worker: str | None = None
) -> BaseException:
    """`said` is the end of its stderr, and `place` is like "map, at logs/march.txt"."""
    said = f"\n{said}".rstrip()
    if _KILLED in statuses:
        cause = f"`{command}` was killed by SIGKILL in {place}, as happens when memory runs out"
        return TaskKilled(cause + said)
    theirs = status == _NOT_FOUND or any(os.strerror(number) in said for number in _DISK_FULL)
    on_worker = f" (worker {worker})" if worker else ""
    kind = WorkerFault if theirs else TaskError
    return kind(f"Job failed in {place}: `{command}` ended with status {status}{on_worker}.{said}")
