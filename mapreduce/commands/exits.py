"""Judges a run of a command: passes its stderr on, or fails the task and says whose fault that is."""

import os
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from framework.errors import DISK_FULL, TaskError, TaskKilled, WorkerFault
from framework.home.scratch import SETTING, root_of
from mapreduce.commands.statuses import GREP, Ending

_READ_BYTES = 1 << 16
_TAIL_CHARS = 4000  # An error shows so much of the command's stderr.
_NEVER_FORGIVEN = 126  # From this status on, a command could not be started or was killed.
_NOT_FOUND = 127
_KILLED = 128 + signal.SIGKILL


class Listener:
    """Hears what a command has written to stderr. A subclass may take some of the lines as reports."""

    def hear(self, lines: str) -> str:
        """Take some lines, each with its end, and return those that the user is to see."""
        return lines

    def last_words(self) -> str:
        """Return what to add to the end of stderr in an error."""
        return ""


@dataclass(frozen=True)
class Judge:
    """Decides whether a run has failed, and words the error."""

    command: str  # as the user wrote it
    place: str  # where in the job the run is, such as "map, at logs/march.txt"; no two runs share one
    worker: str | None = None  # the worker's name, if errors are to mention it
    listener: Listener = Listener()  # noqa: RUF009 (it has no state)
    may_fail: bool = False  # If true, a status that the command itself has chosen is no failure.

    def check(self, ending: Ending, stderr: Path) -> None:
        """Pass the run's stderr on if it has succeeded, and otherwise raise an error with the end of it."""
        is_forgiven = self.may_fail and max(ending.statuses) < _NEVER_FORGIVEN
        if not ending.failure or is_forgiven:
            sys.stderr.writelines(self._heard(stderr))
            return
        tail = ""
        for lines in self._heard(stderr):
            tail = (tail + lines)[-_TAIL_CHARS:]
        raise self._error(ending, tail + self.listener.last_words(), stderr)

    def _heard(self, stderr: Path) -> Iterator[str]:
        """Yield the lines of stderr that the listener lets through, many at a time."""
        with stderr.open("rb") as file:
            while data := file.read(_READ_BYTES) + file.readline(_READ_BYTES):
                yield self.listener.hear(data.decode(errors="replace").removesuffix("\n") + "\n")

    def _error(self, ending: Ending, said: str, stderr: Path) -> BaseException:
        """Return the error for a failed run. Its class decides whether the task is tried again."""
        command, status = self.command, ending.failure
        said = f"\n{said}".rstrip()
        if _KILLED in ending.statuses:
            cause = f"`{command}` was killed by SIGKILL in {self.place}, as happens when memory runs out"
            return TaskKilled(cause + said)
        is_full = any(os.strerror(number) in said for number in DISK_FULL)
        if is_full:
            said += (
                f"\nIf it is the scratch folder {root_of(stderr)} that is full, free some space, "
                f"or choose another with {SETTING}."
            )
        if status == 1 and GREP.search(command):
            said += "\nIf that is a grep which found nothing, write it as `{ grep ... || test $? = 1; }`."
        on_worker = f" (worker {self.worker})" if self.worker else ""
        # A full disk or a missing program is the fault of this machine, and another may do better.
        kind = WorkerFault if is_full or status == _NOT_FOUND else TaskError
        return kind(f"Job failed in {self.place}: `{command}` ended with status {status}{on_worker}.{said}")
