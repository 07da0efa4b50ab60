"""Sends the files inside the user's own packages, which their code finds through `__file__` and the like."""

import os
import shutil
import socket
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from framework.errors import TaskError, reporting_full_scratch
from framework.system.locks import lock
from mapreduce.frozen import frozen
from mapreduce.storage.inputs import is_skipped, is_within

MAX_BYTES = 8 << 20  # The files travel in the plan, so each package may bring only this much.
_REMEDY = "give it in files= and open self.context.file(name)."
_READS = frozenset(  # the audit events by which code reads a file or lists a folder
    {"open", "os.listdir", "os.scandir", "glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob"}
)


class Content(NamedTuple):
    """Holds the files of a package's folder that are sent, and lists those that are not."""

    files: dict[str, tuple[bytes, bool]]  # by relative path: its bytes, and whether it can be run
    left_out: dict[str, tuple[int, int]]  # by relative path: the size and time of one that is not sent


@frozen
class PackageData:
    """Holds the folder of one of the user's packages, for a worker that may lack it."""

    folder: str
    spellings: frozenset[str]  # the paths to the folder that code may have made from `__file__`
    identity: tuple[str, int] | None  # the submitter's host, and the folder's inode there
    content: Content

    def place(self, job_folder: Path) -> str:
        """In a task process: return a folder with the submitter's files, which is a copy if it has to be."""
        copy = job_folder / f"package-{xxh3_64_hexdigest(os.fsencode(self.folder))}" / Path(self.folder).name
        if not copy.exists():
            # No copy is needed if this worker has the very folder, or one with the same files.
            if _identity(self.folder) == self.identity or _read(self.folder) == self.content:
                return self.folder
            with reporting_full_scratch(), lock(copy.parent.with_suffix(".lock")):
                if not copy.exists():
                    self._write(copy.parent)
        self._guard(str(copy))
        return str(copy)

    def _write(self, target: Path) -> None:
        """Write the copy inside `target`, which appears whole or not at all."""
        partial = target.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        folder = partial / Path(self.folder).name
        folder.mkdir(parents=True)
        files = {name: (data, 0o700 if runs else 0o600) for name, (data, runs) in self.content.files.items()}
        # What was left out still shows in a listing, so that no code takes it for absent.
        files |= dict.fromkeys(self.content.left_out, (b"", 0))
        for name, (data, mode) in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            (folder / name).chmod(mode)
        partial.rename(target)

    def _guard(self, copy: str) -> None:
        """Fail the job if its code reads a file that was not sent, or this worker's version of one.

        Code that caught the error of a missing file, or read another version, would be silently wrong.
        """

        def check(event: str, arguments: tuple[Any, ...]) -> None:
            if event not in _READS or not isinstance(arguments[0], str | bytes | os.PathLike):
                return
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if any(is_within(path, folder) and not _is_exempt(path, folder) for folder in self.spellings):
                raise TaskError(
                    f"Job failed: cannot read {path}: this worker does not have the submitter's folder. "
                    f"Find it from the package's __file__ in the task, or {_REMEDY}"
                )
            if is_within(path, copy):
                name = Path(path).relative_to(copy)
                if any(str(part) in self.content.left_out for part in (name, *name.parents)):
                    raise TaskError(
                        f"Job failed: {self.folder}/{name} was not sent with its package, which may bring "
                        f"{MAX_BYTES >> 20} MB of regular files. Instead, {_REMEDY}"
                    )

        sys.addaudithook(check)


def _is_exempt(path: str, folder: str) -> bool:
    """Return whether a path in the submitter's folder may be read all the same.

    This worker's Python may lie there. So may the job's input and output, which `storage` checks itself.
    """
    if is_within(path, sys.prefix) and is_within(sys.prefix, folder):
        return True
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(str(name).startswith("mapreduce.storage.") for name in callers)


def gather(folders: Iterable[str]) -> tuple[PackageData, ...]:
    """On the client: read these folders of packages. One that lies inside another goes with that one."""
    outermost: list[str] = []
    for folder in sorted(set(folders)):
        if not any(is_within(folder, other) for other in outermost):
            outermost.append(folder)
    return tuple(map(_package, outermost))


def _package(folder: str) -> PackageData:
    """Read one package's folder."""
    spellings = frozenset({folder, os.path.abspath(folder), os.path.realpath(folder)})
    return PackageData(folder, spellings, _identity(folder), _read(folder))


def _identity(folder: str) -> tuple[str, int] | None:
    """Return what tells this folder from one at its path on another machine, or None if it is absent."""
    return (socket.gethostname(), os.stat(folder).st_ino) if os.path.isdir(folder) else None


def _read(folder: str) -> Content:
    """Read as many of a folder's files as fit, the smallest first."""
    content = Content(files={}, left_out={})
    room_bytes = MAX_BYTES
    for size_bytes, mtime_ns, name in sorted(_entries(folder)):
        path = Path(folder, name)
        if size_bytes <= room_bytes and path.is_file() and os.access(path, os.R_OK):
            content.files[name] = path.read_bytes(), os.access(path, os.X_OK)
            room_bytes -= size_bytes
        else:
            content.left_out[name] = size_bytes, mtime_ns
    return content


def _entries(folder: str) -> Iterator[tuple[int, int, str]]:
    """Yield the size, time and relative path of each file under a folder, and of each link to a folder."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if _holds_data(Path(parent, name))]
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        for path in (os.path.join(parent, name) for name in files + links if not name.startswith(".")):
            with suppress(OSError):  # It may be a link to nothing.
                status = os.stat(path)
                yield status.st_size, status.st_mtime_ns, os.path.relpath(path, folder)


def _holds_data(folder: Path) -> bool:
    """Return whether a subfolder is to be sent. A hidden one, a cache or a virtual environment is not."""
    return not (
        is_skipped(folder.name) or folder.name == "__pycache__" or os.path.exists(folder / "pyvenv.cfg")
    )
