"""How a command ended, and whose fault a failure is."""

import os
import shlex
import signal
from contextlib import suppress
from pathlib import Path

from framework.errors import DISK_FULL, TaskError, TaskKilled, WorkerFault
from framework.scratch import SETTING, root_of

STDERR_TAIL_BYTES = 4000
_KILLED, _NOT_FOUND = 128 + signal.SIGKILL, 127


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
    command: str,
    status: int,
    statuses: tuple[int, ...],
    said: str,
    place: str,
    stderr: Path,
    worker: str | None = None,
) -> BaseException:
    """`said` is the end of the file `stderr`, and `place` is like "map, at logs/march.txt"."""
    said = f"\n{said}".rstrip()
    if _KILLED in statuses:
        cause = f"`{command}` was killed by SIGKILL in {place}, as happens when memory runs out"
        return TaskKilled(cause + said)
    is_full = any(os.strerror(number) in said for number in DISK_FULL)
    if is_full:
        said += (
            f"\nIf it is the scratch folder {root_of(stderr)} that is full, free some space, "
            f"or choose another with {SETTING}."
        )
    on_worker = f" (worker {worker})" if worker else ""
    kind = WorkerFault if is_full or status == _NOT_FOUND else TaskError
    return kind(f"Job failed in {place}: `{command}` ended with status {status}{on_worker}.{said}")
