"""Calls the user's `setup_process` once in each task process, and reuses that object for later tasks."""

import operator
from typing import Any, TypeVar

from framework.executor.context import TaskContext
from mapreduce.context import LastingContext
from mapreduce.shipping.generators import STREAMS
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.errors import nowhere, user_code
from mapreduce.tasks.calling.lifecycle import Invoke, attach_context, check_returned
from mapreduce.tasks.wrappers.base import Wrapper

_T = TypeVar("_T")
_BASE_MODULES = ("mapreduce.config", "mapreduce.graph.program")  # Their setup_process does nothing.


def set_up(code: _T, role: str, task: TaskContext, side_files: SideFiles, call: Invoke = operator.call) -> _T:
    """Return the object on which `setup_process` has run: an earlier task's, or else `code`, set up here.

    `code` is the task's fresh copy, and is returned as it is if it has no such method. `role`, such as
    "reducer", tells it from the step's other objects.
    """
    if not (task.demand and has_process_setup(code)):
        return code
    ready, key = task.site.memo.get(_Ready), (task.demand.step, role)
    # A step that is run again after a loss may give another result, which must replace what was loaded.
    sides = [source.content for stage in side_files.stages() for source in task.sources.get(stage, ())]
    if (earlier := ready.get(key)) and earlier.sides == sides:
        earlier.restore_classes()
        return earlier.code  # type: ignore[no-any-return]
    vars(code)["context"] = LastingContext()
    attach_context(code, task, side_files)  # type: ignore[arg-type]
    with user_code("setup_process", nowhere, task), STREAMS.get().aside():
        check_returned(call(code.setup_process), code, "setup_process")  # type: ignore[attr-defined]
    ready[key] = _SetUp(code, sides)
    return code


def has_process_setup(code: object) -> bool:
    """Return whether an object has a `setup_process` of the user's."""
    if isinstance(code, Wrapper):
        return code.makes_its_function
    method = getattr(code, "setup_process", None)
    return callable(method) and getattr(method, "__module__", None) not in _BASE_MODULES


class _Ready(dict[tuple[str, str], "_SetUp"]):
    """The objects that a process has set up, by step and role."""


class _SetUp:
    """An object that has been set up, with the digests of the side inputs that it could read."""

    def __init__(self, code: Any, sides: list[int]) -> None:
        self.code, self.sides = code, sides
        self._members = {kind: dict(vars(kind)) for kind in type(code).__mro__}

    def restore_classes(self) -> None:
        """Give the object's classes back what they had once it was set up.

        Each task loads the job's code anew. That gives a class of the main program fresh attributes, and
        methods with fresh globals.
        """
        for kind, members in self._members.items():
            for name, value in members.items():
                if vars(kind).get(name) is not value:
                    setattr(kind, name, value)
