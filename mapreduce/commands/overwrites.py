"""Fails a job in which several runs of a command overwrite one file, since only the last would be left.

A run is observed in two ways. The files that its text names are compared before and after it, and while it
is fed a large input, the system says which files it holds open. The run claims from the client each file
that it may have overwritten, and the client knows whether another run has claimed it.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import NamedTuple

import msgspec

from framework.errors import TaskError, sendable
from framework.executor.context import TaskContext
from mapreduce.commands.syntax import COMMENT

SERVICE = "overwrites"
SHARED_SETTING = "MAPREDUCE_SHARED_FILES"
# This is more than a pipe holds, so a command that has been sent this much has begun to read.
STARTED_AFTER_BYTES = 1 << 19
_TAIL_BYTES = 256
_APPEND = r"""(?:>>|\btee\s+(?:-a|--append)\s)\s*["']?"""
# Each finds what comes before an absolute path, and then the path. Only the second allows spaces.
_BEFORE = rf"""(?:(?P<appends>{_APPEND})|(?<![^\s;])(?P<variable>\w+)=["']?)?"""
_BARE_PATH = re.compile(_BEFORE + r"""(?<![\w./])(?P<path>[/~$][^\s'"`|&;()<>,]+)""")
_QUOTED_PATH = re.compile(_BEFORE + r"""["'](?P<path>[/~$][^\n'"]+)["']""")
_OWN_STREAMS = ("/dev/fd/", "/dev/std", "/proc/")  # These lead to other files in each process.


class Claims:
    """Records, on the client, which run has overwritten each file."""

    def __init__(self) -> None:
        self._runs: dict[bytes, str] = {}
        shared = filter(None, os.environ.get(SHARED_SETTING, "").split(os.pathsep))
        self._shared = {os.fsencode(os.path.realpath(os.path.expanduser(path))) for path in shared}

    def __call__(self, payload: bytes) -> bytes:
        """Take a path and a run, and return the first run that claimed that path.

        For a file that the user has declared shared, each run is told that it was the first.
        """
        path, run = msgspec.msgpack.decode(payload, type=tuple[bytes, str])
        if path in self._shared:
            return run.encode()
        return self._runs.setdefault(path, run).encode()


def paths_in(text: str) -> set[str]:
    """Return whatever may be an absolute path in a command or script, unless it only appends to that."""
    text = COMMENT.sub("", text)
    return {
        match["path"]
        for match in (*_BARE_PATH.finditer(text), *_QUOTED_PATH.finditer(text))
        if not (match["appends"] or _only_appends_to(match["variable"], text))
    }


def expanded(path: str, environment: Mapping[str, str]) -> str:
    """Return a path with its `~` and its variables filled in, or nothing if it cannot be a path."""
    with suppress(ValueError):  # It is no path at all.
        return os.path.expanduser(Template(path).safe_substitute(environment))
    return ""


def _only_appends_to(variable: str | None, text: str) -> bool:
    """Return whether the script uses this variable, and each time as a file to append to."""
    if not variable:
        return False
    appends = re.findall(rf"{_APPEND}\$\{{?{variable}\b", text)
    assignments = re.findall(rf"(?<!export )\b{variable}=", text)
    return bool(appends) and len(appends) + len(assignments) == len(re.findall(rf"\b{variable}\b", text))


class _Look(NamedTuple):
    """Holds enough about a file to tell later whether it has changed, or has only grown."""

    inode: int
    size_bytes: int
    modified_ns: int
    tail: bytes


class WriteWatch:
    """Observes what one run of a command does to files outside the job's scratch. Make it before the run."""

    def __init__(self, names: Iterable[str], environment: Mapping[str, str], task: TaskContext) -> None:
        self._task = task
        paths = (expanded(name, environment) for name in names)
        self._before = {path: _look_at(path) for path in paths if os.path.isabs(path)}
        self._held_open: set[str] = set()

    def feeding(self, pid: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield the command's input. Before its end, note the files that the command is writing."""
        size_bytes = 0
        for chunk in chunks:
            yield chunk
            size_bytes += len(chunk)
        if size_bytes > STARTED_AFTER_BYTES:
            self._held_open.update(_open_to_overwrite(pid))

    def check(self, command: str, place: str, remedy: str) -> None:
        """Fail the job if this run has overwritten a file that another has too.

        `place` tells the run from all others, and is like "reduce, at partition 3".
        """
        run = sendable(place)
        for path in self._overwritten():
            first = self._task.call(SERVICE, msgspec.msgpack.encode((os.fsencode(path), run))).decode()
            if first != run:
                raise TaskError(
                    f"Job failed in {run}: `{command}` may have overwritten {path}, and so may the run in "
                    f"{first}. That file would then have only what the last run wrote.\n{remedy} If the runs "
                    f"can share it, as they can a log or a database, name it in {SHARED_SETTING}."
                )
            # A later job that reused this task would not know that it had claimed the file.
            self._task.side_effect = sendable(f"it writes {path}, which is not kept")

    def _overwritten(self) -> list[str]:
        """Return the real path of each file outside the job's scratch that the run may have overwritten."""
        changed = {path for path, before in self._before.items() if _may_be_overwritten(path, before)}
        written = changed | {path for path in self._held_open if _look_at(path)}
        paths = sorted(map(os.path.realpath, written))
        return [path for path in paths if not Path(path).is_relative_to(self._task.site.folder.resolve())]


def _look_at(path: str) -> _Look | None:
    """Return how a file looks, or None unless it is a regular one that holds something."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size and not path.startswith(_OWN_STREAMS):
            return _Look(status.st_ino, status.st_size, status.st_mtime_ns, _tail(path, status.st_size))
    return None


def _tail(path: str, end: int) -> bytes:
    """Return the last few bytes that a file has before this position."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), min(end, _TAIL_BYTES), max(0, end - _TAIL_BYTES))
    return b""


def _may_be_overwritten(path: str, before: _Look | None) -> bool:
    """Return whether a file has changed since `before` in any way but by certainly being appended to."""
    after = _look_at(path)
    if after is None or after == before:
        return False
    if before is None:
        # It was missing or empty. Runs that began side by side all find that, whether they append or not.
        return True
    has_grown = after.inode == before.inode and after.size_bytes > before.size_bytes
    return not (has_grown and _tail(path, before.size_bytes) == before.tail)


def _open_to_overwrite(pid: int) -> Iterator[str]:
    """Yield what a process and its descendants have open only for writing, and not for appending.

    It yields nothing on a system without Linux's /proc.
    """
    with suppress(OSError):  # The process may end at any moment.
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if (path := os.readlink(f"/proc/{pid}/fd/{descriptor}")).startswith("/"):
                    info = Path(f"/proc/{pid}/fdinfo/{descriptor}").read_text()
                    flags = int(info.partition("flags:")[2].split()[0], 8)
                    if flags & os.O_WRONLY and not flags & os.O_APPEND:
                        yield path
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from _open_to_overwrite(int(child))
