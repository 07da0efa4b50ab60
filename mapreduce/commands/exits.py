"""Whose fault a command's failure is."""

import os
import signal
from pathlib import Path

from framework.errors import DISK_FULL, TaskError, TaskKilled, WorkerFault
from framework.home.scratch import SETTING, root_of
from mapreduce.commands.statuses import GREP

STDERR_TAIL_BYTES = 4000
_KILLED, _NOT_FOUND = 128 + signal.SIGKILL, 127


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
    if status == 1 and GREP.search(command):
        said += "\nIf that is a grep which found nothing, write it as `{ grep ... || test $? = 1; }`."
    on_worker = f" (worker {worker})" if worker else ""
    kind = WorkerFault if is_full or status == _NOT_FOUND else TaskError
    return kind(f"Job failed in {place}: `{command}` ended with status {status}{on_worker}.{said}")
