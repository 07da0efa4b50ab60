"""The files that the user's code reads by itself, such as a word list, or a module whose name it computes.

A task is not reused once one has changed. Python's audit hook shows them, so those that only compiled code
opens are missed.
"""

import functools
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from itertools import islice
from types import FrameType
from typing import Any

from framework.executor.context import Site
from mapreduce.tasks.user_errors import is_library

MOST_FILES = 10_000  # for one task
# A task may use what an earlier one of its process has loaded. Such files are among the first to be opened.
LASTING_FILES = 64
_NOT_THE_USERS = ("mapreduce", "framework", "linecache")  # The last reads code for tracebacks.

Stamps = dict[bytes, tuple[int, ...]]  # by absolute path
_watches: list["_Watch"] = []


def stamp_of(path: bytes) -> tuple[int, ...]:
    """Nothing if no ordinary file is there."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return ()


@contextmanager
def watching(site: Site) -> Iterator[Stamps]:
    """Gives each file as it was when it was first opened."""
    _install_hook()
    _watches.append(watch := _Watch(site))
    try:
        yield watch.stamps
    finally:
        _watches.remove(watch)
        site.kept[_Watch] = dict(islice(watch.stamps.items(), LASTING_FILES))


class _Watch:
    def __init__(self, site: Site) -> None:
        self.stamps: Stamps = dict(site.kept.get(_Watch, {}))
        self._passing = os.path.join(site.folder, ""), "/proc/", "/sys/"

    def note(self, path: str) -> None:
        is_new = (name := os.fsencode(path)) not in self.stamps
        if is_new and len(self.stamps) < MOST_FILES and not path.startswith(self._passing):
            self.stamps[name] = stamp_of(name)


@functools.cache  # A hook can never be removed.
def _install_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watches:
        return
    given, _, flags = arguments
    if flags & os.O_ACCMODE != os.O_RDONLY:
        return
    with suppress(TypeError, ValueError, OSError):  # It may be a descriptor, or no valid path.
        if not is_library(path := os.fsdecode(given)) and _is_for_the_user(sys._getframe(1)):
            path = os.path.abspath(source_from_cache(path) if "__pycache__" in path else path)
            for watch in _watches:
                watch.note(path)


def _is_for_the_user(frame: FrameType | None) -> bool:
    """Rather than for our own readers. Libraries work for whoever has called them."""
    while frame and (module := str(frame.f_globals.get("__name__"))).partition(".")[0] not in _NOT_THE_USERS:
        if module == "__main__" or not is_library(frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False
