"""Turns an exception from the user's code into a message: what failed, where in the data, and the frames.

A **phase** is what the task was doing, such as "map" or "setup". A **place** is the text that says where in
the data it was. That may carry facts, such as the record, which `located` hands on to the message.
"""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from framework.errors import TaskError, TaskKilled, with_step
from framework.executor.context import EMBEDDED, TaskContext
from mapreduce.context import Withheld
from mapreduce.core.errors import ASYNC_HINT, BadPair, short_repr
from mapreduce.errors import located
from mapreduce.shipping.credentials.detection import without_secrets
from mapreduce.tasks.calling.gpu_errors import spoils_gpu

_ROOT = str(Path(__file__).parents[3])
_OURS = (os.path.join(_ROOT, "mapreduce", ""), os.path.join(_ROOT, "framework", ""), "<frozen importlib")
_COMPILED = "mapreduce/core/"  # A compiled frame names its file as the build saw it, from the project's root.
_PYTHONS = (os.path.join(os.path.dirname(os.__file__), ""), "<frozen", "<string>")

USER_ERRORS = (Exception, SystemExit)  # what the user's code usually raises; `is_signal` has the full rule
# No record is skipped for these.
NOT_A_RECORDS_FAULT = (SystemExit, MemoryError, ImportError, BadPair, Withheld)


class Verdict(Exception):
    """Stands for the error of a record that has ended its process. The message says how."""


def is_signal(error: BaseException) -> bool:
    """Return whether an exception only passes through the user's code, and so is no error of that code.

    Those are KeyboardInterrupt, GeneratorExit, and our own that are no `Exception`. asyncio's CancelledError
    is not among them.
    """
    ours = type(error).__module__.partition(".")[0] in ("mapreduce", "framework")
    return not isinstance(error, Exception) if ours else isinstance(error, GeneratorExit | KeyboardInterrupt)


def is_our_file(path: str) -> bool:
    """Return whether a frame's file is ours, and so is left out of tracebacks."""
    is_our_compiled = path.startswith(_COMPILED) and path.endswith((".pyx", ".pxd"))
    return is_our_compiled or path.startswith(_OURS) or path.endswith(("/contextlib.py", ".pxi"))


def is_library(path: str) -> bool:
    """Return whether a frame's file is a library's. Compiled frames name sources that were not installed."""
    return path.startswith(_PYTHONS) or "-packages/" in path or path.endswith((".pyx", ".pxd", ".c", ".cpp"))


def nowhere() -> str:
    """Return the place of an error that concerns no record or file."""
    return ""


def place_of_record(record: Any, source: str, *, may_be_pruned: bool = False) -> str:
    """Return the place of a dataset's record, given that of the input that it follows from, if known.

    Its key is ours, and it may have lost the fields by which a person would know it.
    """
    text = f"the record {short_repr(record)}"
    if may_be_pruned and not source and type(record) is dict:
        text += ", less any fields that nothing uses"
    return located(f"{text}, from {source}" if source else text, source, record=record, source=source)


def heading(phase: str, place: str) -> str:
    """Return the first line of a job's error."""
    return f"Job failed in {phase}, at {place}" if place else f"Job failed in {phase}"


def describe(error: BaseException, phase: str, place: str, task: TaskContext, caller: str = "") -> str:
    """Return the message that a job fails with. `caller` is the frame that made a dataset's operation."""
    top = [heading(phase, place), *filter(None, [caller])]
    # The core raises a BadPair for a result that it cannot use, so neither of these has frames to show.
    if isinstance(error, BadPair | Verdict):
        hint = [ASYNC_HINT] if "'coroutine'" in str(error) else []
        return located("\n".join([*top, str(error), *hint]), place)
    lines = [*top, *map(without_secrets, _explain(error, set()))]
    if isinstance(error, ModuleNotFoundError):
        lines.append(
            f"Worker {task.site.worker} lacks the package {error.name}. Install it for {sys.executable}."
        )
    if isinstance(error, FileNotFoundError) and task.site.address != EMBEDDED:
        lines.append(f"If worker {task.site.worker} lacks a file that the submitter has, give it in files=.")
    return located("\n".join(lines), place)


@contextmanager
def user_code(phase: str, place: Callable[[], str], task: TaskContext) -> Iterator[None]:
    """Turn any error of the user's code inside into the job's.

    `place` says where in the data it happened, and is called only then.
    """
    try:
        yield
    except BaseException as error:
        # An OSError with no frame of the user's comes from our own use of the disk.
        if is_signal(error) or (isinstance(error, OSError) and not user_frames(error)):
            raise
        end_if_spoilt(error, task)
        raise TaskError(describe(error, phase, place(), task)) from error


def end_if_spoilt(error: BaseException, task: TaskContext) -> None:
    """After an error that has spoilt the GPU's context, blame no record, and have the process replaced."""
    if not isinstance(error, Verdict) and spoils_gpu(error):
        if task.site.may_crash:
            raise TaskKilled(cause(error))
        raise TaskError(describe(error, "the GPU", "", task)) from error


@contextmanager
def naming_step(name: str) -> Iterator[None]:
    """Put a step's name in the heading of an error that names none yet, in a task that runs several."""
    try:
        yield
    except TaskError as error:
        message = error.args[0]
        error.args = (located(with_step(message, name), message),)
        raise


def user_function(function: Callable[[Any], Any], phase: str, task: TaskContext) -> Callable[[Any], Any]:
    """Wrap a small function that the shuffle calls, so that its error names the item that it was given."""

    def call(item: Any) -> Any:
        try:
            return function(item)
        except BaseException as error:
            if is_signal(error):
                raise
            raise TaskError(describe(error, phase, located(short_repr(item), key=item), task)) from error

    return call


def cause(error: BaseException, most_chars: int = 200) -> str:
    """Return an exception's type and message in one line."""
    if isinstance(error, Verdict):
        return str(error)
    return without_secrets(" ".join("".join(traceback.format_exception_only(error)).split()))[:most_chars]


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the frames of a traceback, without ours."""
    return [
        traceback.FrameSummary(shortened(frame.filename), frame.lineno, frame.name, line=frame.line)
        for frame in traceback.extract_tb(error.__traceback__)
        if not is_our_file(frame.filename)
    ]


def _explain(error: BaseException, seen: set[int]) -> list[str]:
    """Return the lines that show an exception, after those of any that led to it."""
    seen.add(id(error))
    lines = []
    earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if earlier and id(earlier) not in seen and len(seen) < 10 and user_frames(earlier):
        lines += [*_explain(earlier, seen), "which led to:"]
    frames = traceback.StackSummary.from_list(user_frames(error)).format()
    return lines + [text.rstrip("\n") for text in (*frames, *traceback.format_exception_only(error))]


def shortened(path: str) -> str:
    """Return a path relative to the working folder if it lies in that, and otherwise as it is."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))
