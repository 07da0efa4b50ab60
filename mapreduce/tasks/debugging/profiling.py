"""`profile=True`: the seconds that a task spends in each of the user's functions.

A function's time includes the libraries that it calls, and leaves out the user's other functions. So the
times add up to that of the user's code, and each points to lines that the user can change.
"""

import cProfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any

from framework.errors import printable
from framework.executor.context import TaskContext
from framework.plan import MAX_PROFILED, WARNING
from mapreduce.config import WORKING_METHODS
from mapreduce.tasks.calling.errors import is_library, is_our_file, shortened


@contextmanager
def profiling(task: TaskContext) -> Iterator[None]:
    """Profile what runs inside, and put the result in the task's metrics."""
    profiler = cProfile.Profile(builtins=False)  # A built-in function's time then counts as its caller's.
    try:
        profiler.enable()
    except ValueError:  # From Python 3.12 a process allows one profiler, and an inline task may find one.
        task.notes.append(f"{WARNING}A task is missing from the profile, since another profiler was running.")
    try:
        yield
    finally:
        profiler.disable()
    task.profile = _seconds_by_function([e for e in profiler.getstats() if isinstance(e.code, CodeType)])


def _seconds_by_function(entries: Sequence[Any]) -> dict[str, float]:
    """Return the seconds of the user's slowest functions, by name, given cProfile's entries."""
    installed = _files_of_working_methods(entries)

    def is_users(code: CodeType) -> bool:
        path = getattr(code, "co_filename", None)
        if path == "<string>":  # a program given with -c, unless a dataclass or a named tuple has made it
            return not (code.co_name.startswith(("__", "<module>")) or "_cls" in code.co_varnames)
        return path is not None and (path in installed or not (is_our_file(path) or is_library(path)))

    seconds: Counter[str] = Counter()
    for entry in (entry for entry in entries if is_users(entry.code)):
        in_libraries_s = sum(call.totaltime for call in entry.calls or () if not is_users(call.code))
        seconds[_name(entry.code)] += entry.inlinetime + in_libraries_s
    return dict(seconds.most_common(MAX_PROFILED))


def _files_of_working_methods(entries: Sequence[Any]) -> set[str]:
    """Return the files of the methods, such as `map`, that our code has called.

    Those files are the user's, even if they are installed like a library.
    """
    ours = (entry for entry in entries if is_our_file(entry.code.co_filename))
    called = (call.code for entry in ours for call in entry.calls or ())
    methods = (code for code in called if getattr(code, "co_name", "") in WORKING_METHODS)
    return {code.co_filename for code in methods if not is_our_file(code.co_filename)}


def _name(code: CodeType) -> str:
    function = code.co_qualname.replace(".<locals>", "")
    return printable(f"{function[-80:]} ({shortened(code.co_filename)[-120:]}:{code.co_firstlineno})")
