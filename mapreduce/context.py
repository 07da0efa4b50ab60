"""`self.context`: what a mapper or reducer can know of the job that it runs in."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

from framework.errors import sendable

if TYPE_CHECKING:
    from framework.executor.context import TaskContext

LOST_PATHS = (
    "a dataset's records do not remember their files. Keep the path in a field, as path_field= and "
    "read_files() do."
)
SEVERAL_PATHS = "a batch may hold records of several files: use context.paths, not context.path"


class Withheld(AttributeError):
    """The code has asked its context for what that cannot know. No record is to blame."""


class Call(NamedTuple):
    """What belongs to one of several calls that are under way at once."""

    counts: Counter[str]
    paths: list[str | None]  # of its records


PRESENT_CALL = ContextVar[Call | None]("call", default=None)


class _Found:
    """Stands for an attribute that a task has removed from its context, and asks that for it instead."""

    def __set_name__(self, kind: type, name: str) -> None:
        self._name = name

    def __get__(self, context: "Context | None", kind: object = None) -> Any:
        if context is None:
            return self
        return context._finders[self._name]()


class Context:
    """What a mapper or reducer can know of its job, and how it counts.

    With no arguments it stands alone, for unit tests: `counters` then shows what was counted.

    In a task, `counts` receives what is counted, and `counters` shows the `earlier` stages' totals instead.
    `side_file` finds one of the job's `files=`, and `side` has the pairs of each step in `side=`.
    """

    path: str | None = _Found()  # type: ignore[assignment]
    paths: list[str | None] = _Found()  # type: ignore[assignment]

    def __init__(
        self,
        counts: Counter[str] | None = None,
        earlier: Mapping[str, float] | None = None,
        side_file: Callable[[str], Path] = Path,
        side: Mapping[str, dict[Any, Any]] | None = None,
    ) -> None:
        self.path = None  # the input file, as the submitter names it
        self.paths = []  # in `map_batch`, the file of each record
        self._finders: dict[str, Callable[[], Any]] = {}  # for either, if it has been removed
        self._counts = Counter[str]() if counts is None else counts
        self.counters: Mapping[str, float] = self._counts if earlier is None else _Totals(earlier)
        self._side_file, self._side = side_file, {} if side is None else side

    def count(self, name: str, n: float = 1) -> None:
        """Add to a counter. Each record counts once, however often its task is run."""
        if type(name) is not str:
            if not isinstance(name, str):
                raise TypeError(f"a counter's name must be a string, not {name!r}")
            name = str.__str__(name)  # A subclass, such as an enum's member, becomes a plain str.
        if type(n) is not int:
            n = operator.index(n) if hasattr(n, "__index__") else float(n)
            if not math.isfinite(n):
                raise ValueError(f"cannot add {n} to the counter {name!r}")
        self._counts[name] += n  # type: ignore[assignment]

    def file(self, name: str) -> Path:
        """Return where this task can read one of the job's `files=`."""
        return self._side_file(str(name))

    def side(self, name: str) -> dict[Any, Any]:
        """Return the pairs of one of the steps in `side=`."""
        return self._side[name]

    def _withhold(self, name: str, reason: str) -> None:
        """Make it an error to read `path` or `paths`, until that is set again."""

        def refuse() -> NoReturn:
            raise Withheld(reason)

        self._find_by(name, refuse)

    def _find_by(self, name: str, finder: Callable[[], Any]) -> None:
        """Have a function give `path` or `paths`, until that is set again."""
        vars(self).pop(name, None)
        self._finders[name] = finder


class LastingContext(Context):
    """A context that is renewed in place for each task, since what `setup_process` made may hold it."""


class _Running:
    """Knows the context of the code that a task is running."""

    in_this_thread = ContextVar[Context | None]("context", default=None)
    latest: Context | None = None  # for the threads that the user's code starts


def context() -> Context:
    """Return the context of the running task, as a mapper has it in `self.context`.

    Outside a job, as in a unit test, it is a stand-alone one.
    """
    return _Running.in_this_thread.get() or _Running.latest or Context()


def use_context(running: Context | None) -> None:
    """Have `context()` give this one from now on."""
    _Running.in_this_thread.set(running)
    _Running.latest = running


def task_of(context: Context) -> "TaskContext":
    """Return the running task, for mappers and reducers of our own that need more than a context."""
    return cast("TaskContext", vars(context)["_task"])


def counts_of(context: Context) -> Counter[str]:
    """Return the counter that a context's counts go to at present."""
    return context._counts


def count_into(counts: Counter[str], *contexts: Context) -> None:
    """Send the counts of these contexts to another counter from now on."""
    for each in contexts:
        each._counts = counts


class CountsOfCalls(Counter[str]):
    """Passes each count on to the present call's, and outside any call to the task's."""

    def __init__(self, of_task: Counter[str]) -> None:
        self._of_task = of_task

    def __getitem__(self, name: str) -> int:
        return self._present()[name]

    def __setitem__(self, name: str, count: int) -> None:
        self._present()[name] = count

    def _present(self) -> Counter[str]:
        return call.counts if (call := PRESENT_CALL.get()) else self._of_task


class _Totals(Counter[str]):
    """The counters of earlier stages.

    A name that is not valid Unicode, as a file's may be, is recorded with escapes. It can still be looked up
    without them.
    """

    def __missing__(self, name: object) -> int:
        return self.get(sendable(name), 0) if isinstance(name, str) else 0
