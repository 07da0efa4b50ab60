"""Tells watchers of the calls by which the user's code reads, lists and runs things.

Python's audit hook shows most of them. Environment variables and `os.stat` have no events, so those functions
are wrapped while a task runs.
"""

import os
import posix
import posixpath
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from types import FrameType
from typing import Any, Protocol

from mapreduce.core.native import listen_to_audit_events
from mapreduce.tasks.user_errors import is_library, is_ours

_EVENTS = (
    *("open", "os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen", "socket.connect"),
    *("os.fork", "os.system", "os.posix_spawn", "subprocess.Popen"),
)
_ASK_ABOUT_A_FILE = ("access", "lstat", "readlink", "stat")


class Watcher(Protocol):
    def read(self, path: str) -> None: ...
    def wrote(self, path: str, *, is_fresh: bool) -> None: ...
    def listed(self, path: str) -> None: ...
    def may_read(self, path: str) -> None: ...
    def read_variable(self, name: str) -> None: ...
    def listed_variables(self) -> None: ...
    def connected(self) -> None: ...
    def ran(self, words: Sequence[str], folder: str) -> None: ...


watchers: list[Watcher] = []
_wrappers = ExitStack()
_looking = threading.local()  # Set while a watcher itself looks at a file.


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    if not watchers:
        _wrap()
    watchers.append(watcher)
    try:
        yield
    finally:
        watchers.remove(watcher)
        if not watchers:
            _wrappers.close()


@contextmanager
def unseen() -> Iterator[None]:
    """Tell no watcher of this thread's calls."""
    was_looking, _looking.is_set = getattr(_looking, "is_set", False), True
    try:
        yield
    finally:
        _looking.is_set = was_looking


def _tell(note: Callable[[Watcher], None], frame: FrameType | None) -> None:
    """Tell each watcher of a call that was made from this frame, unless it was made for us."""
    if watchers and not getattr(_looking, "is_set", False) and _is_for_the_user(frame):
        # What is given may be a descriptor, or no valid path.
        with unseen(), suppress(TypeError, ValueError, OSError):
            for watcher in watchers.copy():
                note(watcher)


def _is_for_the_user(frame: FrameType | None) -> bool:
    """Return whether the nearest caller that is no library is the user's code, or there is none.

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
    def note(watcher: Watcher) -> None:
        match event, arguments:
            case "open", (path, _, flags) if flags & (os.O_TRUNC | os.O_EXCL):
                watcher.wrote(_path(path), is_fresh=True)
            case "open", (path, _, flags) if flags & os.O_ACCMODE == os.O_WRONLY:
                watcher.wrote(_path(path), is_fresh=False)
            case "open", (path, _, _):
                watcher.read(_path(path))
            case "os.listdir" | "os.scandir", (path,):
                watcher.listed(_path(path or "."))
            case "sqlite3.connect" | "ctypes.dlopen", (path,):
                watcher.may_read(os.fsdecode(path))
            case "socket.connect", _:
                watcher.connected()
            case "os.fork", _:
                watcher.ran([sys.executable], ".")
            case "os.system", (command,):
                watcher.ran(_words(command), ".")
            case "os.posix_spawn", (_, command, _):
                watcher.ran(_words(command), ".")
            case "subprocess.Popen", (_, command, folder, _):
                watcher.ran(_words(command), os.fsdecode(folder or "."))

    _tell(note, sys._getframe(1))


def _words(command: Any) -> list[str]:
    is_one = isinstance(command, str | bytes | os.PathLike)
    return [os.fsdecode(word) for word in ([command] if is_one else command)]


def _wrap() -> None:
    listen_to_audit_events(_EVENTS, _on_event)
    _wrappers.callback(listen_to_audit_events, (), _on_event)
    for name in _ASK_ABOUT_A_FILE:
        original, wrapper = getattr(posix, name), _spy(posix, name, _asked_about)
        _replace(os, name, wrapper)
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in able:
                able.add(wrapper)
                _wrappers.callback(able.discard, wrapper)
    # Polars and pyarrow call this before their compiled code opens a file.
    _spy(posixpath, "expanduser", lambda watcher, path: watcher.may_read(os.fsdecode(path)))
    _spy(os._Environ, "__getitem__", lambda watcher, _, name: watcher.read_variable(os.fsdecode(name)))
    _spy(os._Environ, "__iter__", lambda watcher, _: watcher.listed_variables())


def _asked_about(watcher: Watcher, path: Any, *_: object, dir_fd: int | None = None, **__: object) -> None:
    if dir_fd is None:
        watcher.read(_path(path))


def _spy(owner: object, name: str, note: Callable[..., None]) -> Callable[..., Any]:
    """Replace a function with one that first calls `note` with each watcher and the same arguments."""
    original = getattr(owner, name)

    @wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        _tell(lambda watcher: note(watcher, *arguments, **options), sys._getframe(1))
        return original(*arguments, **options)

    _replace(owner, name, wrapper)
    return wrapper


def _replace(owner: object, name: str, value: object) -> None:
    _wrappers.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
