"""Watches what the user's code reads, lists and runs. A task is not reused once any of that has changed.

Python's audit hook shows most of it. Environment variables and `os.stat` have no events, so they are wrapped
while a task runs. What compiled code opens is not shown, so there the job's strings count (`named`).

A task may use whatever an earlier one of its process has loaded. So a process has one list of what it has
seen, and each task depends on all of that list so far.
"""

import os
import posixpath
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ExtensionFileLoader, SourceFileLoader, SourcelessFileLoader
from itertools import islice
from pathlib import PurePath
from types import FrameType
from typing import Any

from framework.errors import sendable
from mapreduce.core.native import listen_to_audit_events
from mapreduce.shipping.environment import named_variables, shell_variables
from mapreduce.storage.inputs import is_within
from mapreduce.tasks.reuse.named import named_by
from mapreduce.tasks.reuse.stamps import UNKNOWN, Sight, Stamp, changed_at
from mapreduce.tasks.user_errors import is_library, is_ours

_NOT_DATA = ("/proc/", "/sys/", "/dev/")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_FROM_FILES = (SourceFileLoader, SourcelessFileLoader, ExtensionFileLoader)
_watches: list["Watch"] = []
_looking = threading.local()  # Set while this module itself looks at a file.


class Watch:
    """What the tasks of one job have seen in this process."""

    def __init__(self, code_files: Collection[str], ignored: Collection[str]) -> None:
        """The user's `code_files` are compared elsewhere. `ignored` are other paths that do not count."""
        self.seen: dict[Sight, Stamp] = {}  # in order, each as it was when it was first seen
        self._ignored = (*(os.path.join(folder, "") for folder in ignored), *_NOT_DATA)
        self._code_files = set(code_files)
        self._written: set[str] = set()  # files that it has made itself
        self._named: list[str] = []  # strings that may stand for files which compiled code has read
        self._held: Collection[str] = ()  # the job's own such strings, until they have been looked at
        self._has_strings = self._may_read_unseen = False
        self._in_records: list[str] = []  # the strings of this task's first record
        self._modules: set[str] = set()
        self._settled = 0  # how many of the sights belong to tasks that have ended
        self._began_at_ns = time.time_ns()

    def hold(self, strings: Collection[str], *, may_name_files: bool) -> None:
        """Count the variables that the job's strings name, and the files if compiled code may open any."""
        if self._has_strings:
            return
        self._has_strings, self._may_read_unseen = True, may_name_files
        with _unseen():
            for name in named_variables(list(os.environ), frozenset(strings)) | shell_variables(strings):
                self.variable(name)
                self._named += [os.environ.get(name, "")] if may_name_files else []
        self._held = strings if may_name_files else ()

    @contextmanager
    def watching(self) -> Iterator[None]:
        if not _watches:
            _wrap()
        _watches.append(self)
        try:
            yield
        finally:
            _watches.remove(self)
            if not _watches:
                _unwrap()

    def settle(self) -> list[tuple[Sight, Stamp]]:
        """Return what has been seen since the last call. Call it when a task has ended."""
        with _unseen():
            self._see_modules()
            self._see_named()
            self._see_records()
            new = list(self.seen)[self._settled :]
            for sight in new:
                # It has made or fetched what it found missing, or has removed its own temporary file.
                if sight.kind == "file" and bool(self.seen[sight]) != bool(now := sight.stamp()):
                    self.seen[sight] = now
        self._settled += len(new)
        return [(sight, self.seen[sight]) for sight in new]

    def read(self, path: str) -> None:
        if path not in self._written and path not in self._code_files:
            self._see("file", path)

    def wrote(self, path: str) -> None:
        self._written.add(path)

    def listed(self, path: str) -> None:
        self._see("listing", path)

    def variable(self, name: str) -> None:
        if not name.startswith(("_", "MAPREDUCE_")):
            self._note(Sight("variable", os.fsencode(name)))

    def connected(self) -> None:
        self._note(Sight("connection", b""))

    def may_have_read(self, strings: Iterable[str]) -> None:
        self._named += strings

    def _see(self, kind: Any, path: str) -> None:
        if not f"{path}/".startswith(self._ignored) and not _is_standard(path):
            self._note(Sight(kind, os.fsencode(path)))

    def _note(self, sight: Sight) -> None:
        if sight not in self.seen:
            self.seen[sight] = sight.stamp()

    def _see_modules(self) -> None:
        """Count the files of installed packages, and of any other module that did not come with the job."""
        modules = sys.modules.copy()
        for name in sorted(modules.keys() - self._modules):
            spec = getattr(modules[name], "__dict__", {}).get("__spec__")
            if spec and isinstance(spec.loader, _FROM_FILES) and spec.origin and not is_ours(spec.origin):
                self.read(spec.origin)
        self._modules.update(modules)

    def _see_named(self) -> None:
        given, held = dict.fromkeys(self._named), self._held
        self._named, self._held = [], ()
        if not (given or held):
            return
        folders = {os.getcwd(), *map(os.path.dirname, self._code_files)}
        sights = [sight for _, sight in named_by(given, folders)]
        sights += (sight._replace(string=sendable(text)) for text, sight in named_by(held, folders))
        for sight in sights:
            if sight not in self.seen and self._may_be_data(sight):
                stamp = sight.stamp()
                # It is stamped only now, so it must not have changed since a task could have read it.
                self.seen[sight] = UNKNOWN if changed_at(stamp) > self._began_at_ns else stamp

    def _may_be_data(self, sight: Sight) -> bool:
        """Whether it is neither the job's source nor something that it writes, nor a folder with those."""
        path = os.fsdecode(sight.name)
        if f"{path}/".startswith(self._ignored):
            return False
        if sight.kind != "tree":
            return path not in self._written and path not in self._code_files
        return not any(is_within(other, path) for other in (*self._written, *self._code_files))

    def _see_records(self) -> None:
        """Give up if a record names a file that was not seen to be opened, as others may name more."""
        strings, self._in_records = self._in_records, []
        for _, sight in named_by(strings, [os.getcwd()]) if strings else ():
            if sight.kind == "file" and sight not in self.seen and sight.stamp():
                self.seen[sight] = UNKNOWN


def wants_a_record() -> bool:
    """Whether the running task's compiled code may read files that its records name."""
    return any(watch._may_read_unseen for watch in _watches)


def see_record(value: object) -> None:
    """Take one record as a sample of the task's."""
    fields = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
    )
    for watch in _watches:
        watch._in_records += (str(each) for each in islice(fields, 100) if isinstance(each, str | PurePath))


def _is_standard(path: str) -> bool:
    """Whether it is part of Python, whose version is compared."""
    return path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path


@contextmanager
def _unseen() -> Iterator[None]:
    was_looking, _looking.is_set = getattr(_looking, "is_set", False), True
    try:
        yield
    finally:
        _looking.is_set = was_looking


def _tell(note: Callable[[Watch], None], frame: FrameType | None) -> None:
    """Tell each watch of a call that was made from this frame, unless it was made for us."""
    if _watches and not getattr(_looking, "is_set", False) and _is_for_the_user(frame):
        # What is given may be a descriptor, or no valid path.
        with _unseen(), suppress(TypeError, ValueError, OSError):
            for watch in _watches.copy():
                note(watch)


def _is_for_the_user(frame: FrameType | None) -> bool:
    """A library works for whoever has called it, and a thread of its own is taken to work for the user.

    An import does not count, since the files of modules are counted afterwards.
    """
    while frame:
        path = frame.f_code.co_filename
        if path.startswith("<frozen importlib") or (is_ours(path) and not path.endswith("/contextlib.py")):
            return False
        if not is_library(path) or frame.f_globals.get("__name__") == "__main__":
            return True
        frame = frame.f_back
    return True


def _path(given: Any) -> str:
    return os.path.abspath(os.fsdecode(given))


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    def note(watch: Watch) -> None:
        match event, arguments:
            case "open", (path, _, flags):
                is_fresh = flags & (os.O_TRUNC | os.O_EXCL) or flags & os.O_ACCMODE == os.O_WRONLY
                (watch.wrote if is_fresh else watch.read)(_path(path))
            case "os.listdir" | "os.scandir", (path,):
                watch.listed(_path(path or "."))
            case "sqlite3.connect" | "ctypes.dlopen", (path,):
                watch.may_have_read([os.fsdecode(path)])
            case "socket.connect", _:
                watch.connected()
            case "os.system", (command,):
                _ran(watch, [command])
            case "subprocess.Popen" | "os.posix_spawn", (_, words, *_):
                _ran(watch, [words] if isinstance(words, str | bytes | os.PathLike) else words)

    _tell(note, sys._getframe(1))


def _ran(watch: Watch, words: Iterable[Any]) -> None:
    """Count the programs that a command may run, and the files that it names."""
    whole = [os.fsdecode(word) for word in words]
    pieces = [piece for word in whole for piece in re.split(r"""[\s'"|&;<>()=]+""", word)]
    # An option may have its file right after it, as in `grep -fwords.txt`.
    watch.may_have_read([*whole, *pieces, *(piece[2:] for piece in pieces if piece.startswith("-"))])
    watch.may_have_read(filter(None, map(shutil.which, filter(str.isidentifier, pieces))))


_stat, _expanduser = os.stat, posixpath.expanduser


def _watched_stat(path: Any, **options: Any) -> os.stat_result:
    """Count a file that is only asked about, as by `os.path.exists`."""
    if not options.get("dir_fd"):
        _tell(lambda watch: watch.read(_path(path)), sys._getframe(1))
    return _stat(path, **options)


def _watched_expanduser(path: Any) -> Any:
    """Count a path that is about to be read. Polars and pyarrow call this before they open one."""
    _tell(lambda watch: watch.may_have_read([os.fsdecode(path)]), sys._getframe(1))
    return _expanduser(path)


def _watched_variable(variables: Any, name: Any) -> Any:
    _tell(lambda watch: watch.variable(os.fsdecode(name)), sys._getframe(1))
    return _variable(variables, name)


_variable = os._Environ.__getitem__
_EVENTS = ("open", "os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen", "socket.connect")
_EVENTS += ("os.system", "subprocess.Popen", "os.posix_spawn")  # type: ignore[assignment]


def _wrap() -> None:
    listen_to_audit_events(_EVENTS, _on_event)
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.update([_watched_stat] if _stat in able else ())
    os.stat, posixpath.expanduser = _watched_stat, _watched_expanduser
    os._Environ.__getitem__ = _watched_variable  # type: ignore[method-assign]


def _unwrap() -> None:
    listen_to_audit_events((), _on_event)
    os.stat, posixpath.expanduser = _stat, _expanduser
    os._Environ.__getitem__ = _variable  # type: ignore[method-assign]
