"""Tells watchers of the calls by which the user's code reads, lists and runs things.

Python's audit hook shows most of them. Environment variables and `os.stat` have no events, so those functions
are wrapped while a task runs.

A **watcher** notes those calls, so that a task is not reused once something that it has read has changed. A
**spy** is a wrapped function, which tells the watchers before it calls the original.
"""

import os
import posix
import posixpath
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, update_wrapper, wraps
from types import FrameType
from typing import Any, Literal, Protocol

from mapreduce.core.leaves.audit import listen_to_audit_events
from mapreduce.shipping.installed import is_installed
from mapreduce.tasks.calling.errors import is_library, is_our_file

_EVENTS = (
    *("open", "os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen", "socket.connect"),
    *("os.fork", "os.system", "os.posix_spawn", "subprocess.Popen"),
)
_IMPORTING = re.compile(r"^<frozen importlib|/importlib[/_]metadata/")
_ASK_ABOUT_A_FILE = ("access", "lstat", "readlink", "stat")


class Watcher(Protocol):
    """Is told of each call that the user's code makes, before that call runs."""

    def read(self, path: str) -> None:
        """Note that a file is opened for reading or asked about. Its path is absolute."""

    def wrote(self, path: str, *, is_fresh: bool) -> None:
        """Note that a file is opened for writing. If it `is_fresh`, none of its old content is left."""

    def listed(self, path: str) -> None:
        """Note that a folder's names are listed."""

    def may_read(self, path: str) -> None:
        """Note a path, URL or pattern that compiled code is about to be given."""

    def read_variable(self, name: str) -> None:
        """Note that an environment variable is read."""

    def listed_variables(self) -> None:
        """Note that the code goes through all the environment's variables."""

    def connected(self) -> None:
        """Note that a socket is connected."""

    def ran(self, words: Sequence[str], folder: str) -> None:
        """Note that a command is started in a folder."""


class _Looking(threading.local):
    """Says whether this thread is looking at a file on a watcher's behalf, which must not count."""

    is_set = False


watchers: list[Watcher] = []
_wrappers = ExitStack()  # Closing it undoes all that `_wrap` has done.
_looking = _Looking()


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Tell the watcher of the user's calls in every thread, for as long as the block lasts."""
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
    was_looking, _looking.is_set = _looking.is_set, True
    try:
        yield
    finally:
        _looking.is_set = was_looking


def _tell(frame: FrameType | None, note: Callable[..., None], /, *arguments: Any, **options: Any) -> None:
    """Tell each watcher of a call that was made from this frame, unless it was made for us."""
    if _looking.is_set or not _is_for_the_user(frame):
        return
    _looking.is_set = True  # This is `unseen`, which would cost more than most of the calls themselves.
    try:
        for watcher in watchers.copy():
            note(watcher, *arguments, **options)
    except (TypeError, ValueError, OSError):  # What is given may be a descriptor, or no valid path.
        pass
    finally:
        _looking.is_set = False


def _is_for_the_user(frame: FrameType | None) -> bool:
    """Return whether the nearest caller that is no library is the user's code, or there is none."""
    while frame:
        owner = _owner_of(frame.f_code.co_filename)
        if owner != "library" or frame.f_globals.get("__name__") == "__main__":
            return owner != "system"
        frame = frame.f_back
    return True


@cache
def _owner_of(path: str) -> Literal["user", "library", "system"]:
    """Say whose a source file is. Ours and Python's import machinery are the system's."""
    if _IMPORTING.search(path) or (is_our_file(path) and not path.endswith("/contextlib.py")):
        return "system"
    if is_library(path) or (os.path.isabs(path) and _is_installed(path)):
        return "library"
    return "user"


def _is_installed(path: str) -> bool:
    """Return whether a file is an installed one, with no watcher told of the calls that find out."""
    with unseen():
        return is_installed(path)


def _path(given: Any) -> str:
    return os.path.abspath(os.fsdecode(given))


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    caller = sys._getframe(1)
    _tell(caller, _note_event, event, arguments, caller)


def _note_event(watcher: Watcher, event: str, arguments: tuple[Any, ...], caller: FrameType) -> None:
    """Tell a watcher what one of Python's audit events means."""
    match event, arguments:
        case "open", (path, _, flags) if flags & (os.O_TRUNC | os.O_EXCL):
            watcher.wrote(_path(path), is_fresh=True)
        case "open", (path, _, flags) if flags & os.O_ACCMODE == os.O_WRONLY:
            watcher.wrote(_path(path), is_fresh=False)
        case "open", (path, _, _):
            watcher.read(_path(path))
        case "os.listdir" | "os.scandir", (path,):
            folder = _path(path or ".")
            watcher.listed(folder)
            # An entry gives its size and times with no event. `glob` and `os.walk` do not pass entries on.
            if event == "os.scandir" and _owner_of(caller.f_code.co_filename) == "user":
                for name in os.listdir(folder):
                    watcher.read(os.path.join(folder, name))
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


def _words(command: Any) -> list[str]:
    """Return a command's words. One that was given as a single string is one word."""
    is_one = isinstance(command, str | bytes | os.PathLike)
    return [os.fsdecode(word) for word in ([command] if is_one else command)]


def _wrap() -> None:
    """Listen to the audit events, and put spies in place of the functions that have none."""
    listen_to_audit_events(_EVENTS, _on_event)
    _wrappers.callback(listen_to_audit_events, (), _on_event)
    for name in _ASK_ABOUT_A_FILE:
        original = getattr(posix, name)
        spy = _BuiltInSpy(original)
        _replace(posix, name, spy)
        _replace(os, name, spy)
        # Code such as `shutil`'s looks a function up in these sets, to learn which options it takes.
        for functions in (
            os.supports_dir_fd,
            os.supports_fd,
            os.supports_follow_symlinks,
            os.supports_effective_ids,
        ):
            if original in functions:
                functions.add(spy)
                _wrappers.callback(functions.discard, spy)
    # Polars and pyarrow call this before their compiled code opens a file.
    _spy(posixpath, "expanduser", lambda watcher, path: watcher.may_read(os.fsdecode(path)))
    _spy(os._Environ, "__getitem__", lambda watcher, _, name: watcher.read_variable(os.fsdecode(name)))
    _spy(os._Environ, "__iter__", lambda watcher, _: watcher.listed_variables())


class _BuiltInSpy:
    """Stands for a function such as `os.stat`. Like that, it is no method when a class holds it."""

    def __init__(self, original: Callable[..., Any]) -> None:
        self._original = original
        update_wrapper(self, original)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        _tell(sys._getframe(1), _asked_about, *arguments, **options)
        return self._original(*arguments, **options)

    def __reduce__(self) -> str:
        return self._original.__name__


def _asked_about(watcher: Watcher, path: Any, *_: object, dir_fd: int | None = None, **__: object) -> None:
    """Count a call such as `os.stat(path)` as a read of that file."""
    # With a `dir_fd` the path may start from that open folder, whose own path is not known.
    if dir_fd is None:
        watcher.read(_path(path))


def _spy(owner: object, name: str, note: Callable[..., None]) -> None:
    """Replace a function with one that first calls `note` with each watcher and the same arguments."""
    original = getattr(owner, name)

    @wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        _tell(sys._getframe(1), note, *arguments, **options)
        return original(*arguments, **options)

    _replace(owner, name, wrapper)


def _replace(owner: object, name: str, value: object) -> None:
    """Set an attribute until the last watcher has left."""
    _wrappers.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
