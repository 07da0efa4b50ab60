"""An exception from the user's code, as a message: what failed, where in their data, and their frames."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from framework.errors import TaskError
from framework.executor.context import EMBEDDED, TaskContext
from mapreduce.core.errors import BadPair, short_repr
from mapreduce.errors import located

_ROOT = str(Path(__file__).parents[3])
_OURS = (os.path.join(_ROOT, "mapreduce", ""), os.path.join(_ROOT, "framework", ""), "<frozen importlib")
_COMPILED = "mapreduce/core/"  # A compiled frame names its file as the build saw it, from the project's root.
_PYTHONS = (os.path.join(os.path.dirname(os.__file__), ""), "<frozen", "<string>")

USER_ERRORS = (Exception, SystemExit)  # the usual ones; `is_signal` knows them all
NOT_A_RECORDS_FAULT = (SystemExit, MemoryError, ImportError, BadPair)  # No record is skipped for these.


def is_signal(error: BaseException) -> bool:
    """Whether it only passes through the user's code. asyncio's CancelledError, say, does not."""
    ours = type(error).__module__.partition(".")[0] in ("mapreduce", "framework")
    return not isinstance(error, Exception) if ours else isinstance(error, GeneratorExit | KeyboardInterrupt)


def is_ours(path: str) -> bool:
    is_our_compiled = path.startswith(_COMPILED) and path.endswith((".pyx", ".pxd"))
    return is_our_compiled or path.startswith(_OURS) or path.endswith(("/contextlib.py", ".pxi"))


def is_library(path: str) -> bool:
    """A compiled library's frames name source files that were never installed."""
    return path.startswith(_PYTHONS) or "-packages/" in path or path.endswith((".pyx", ".pxd", ".c", ".cpp"))


def heading(phase: str, place: str) -> str:
    return f"Job failed in {phase}, at {place}" if place else f"Job failed in {phase}"


def describe(error: BaseException, phase: str, place: str, task: TaskContext) -> str:
    if isinstance(error, BadPair):
        return located(f"{heading(phase, place)}\n{error}", place)
    lines = [heading(phase, place), *_explain(error, set())]
    if isinstance(error, ModuleNotFoundError):
        lines.append(
            f"Worker {task.site.worker} lacks the package {error.name}. Install it for {sys.executable}."
        )
    if isinstance(error, FileNotFoundError) and task.site.address != EMBEDDED:
        lines.append(f"If worker {task.site.worker} lacks a file that the submitter has, give it in files=.")
    return located("\n".join(lines), place)


@contextmanager
def user_code(phase: str, place: Callable[[], str], task: TaskContext) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if is_signal(error) or (isinstance(error, OSError) and not user_frames(error)):  # our own disk
            raise
        raise TaskError(describe(error, phase, place(), task)) from error


def user_function(function: Callable[[Any], Any], phase: str, task: TaskContext) -> Callable[[Any], Any]:
    """For the small functions that the shuffle calls."""

    def call(item: Any) -> Any:
        try:
            return function(item)
        except BaseException as error:
            if is_signal(error):
                raise
            raise TaskError(describe(error, phase, located(short_repr(item), key=item), task)) from error

    return call


def cause(error: BaseException) -> str:
    """In one line."""
    return "".join(traceback.format_exception_only(error)).rstrip("\n").rpartition("\n")[2][:200]


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [
        traceback.FrameSummary(shortened(frame.filename), frame.lineno, frame.name, line=frame.line)
        for frame in traceback.extract_tb(error.__traceback__)
        if not is_ours(frame.filename)
    ]


def _explain(error: BaseException, seen: set[int]) -> list[str]:
    seen.add(id(error))
    lines = []
    earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if earlier and id(earlier) not in seen and len(seen) < 10 and user_frames(earlier):
        lines += [*_explain(earlier, seen), "which led to:"]
    frames = traceback.StackSummary.from_list(user_frames(error)).format()
    return lines + [text.rstrip("\n") for text in (*frames, *traceback.format_exception_only(error))]


def shortened(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))
