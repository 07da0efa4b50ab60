"""The script's top level, which mrjob runs in each task, and which runs only once here.

So a job is refused if its top level has looked for something that only a task has. And what the job's
constructor has changed here is undone for the tasks, since each of them runs that constructor too.
"""

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy

from mapreduce.errors import JobFailed
from mapreduce.shipping.reuse.fingerprint import Scope
from mapreduce.tasks.reuse.calls import watched_by
from mapreduce.tasks.reuse.watch import Watch

Values = dict[tuple[object, str], object]  # by the module or class that has each, and its name there


class TopLevel(ExitStack):
    """Observes the script from `begin` until it is closed, which making a job does."""

    def __init__(self) -> None:
        super().__init__()
        self._watch, self._is_running = Watch(Scope(), ()), False

    def begin(self) -> None:
        self._is_running = True
        self.callback(setattr, self, "_is_running", False)
        self.enter_context(watched_by(self._watch))

    def note_variable(self, name: str) -> None:
        if self._is_running:
            self._watch.read_variable(name)

    def check(self, variables: Collection[str], files: Mapping[str, str]) -> None:
        """Refuse the job if the top level has asked for one of its tasks' variables or files."""
        seen = {(sight.kind, os.fsdecode(sight.name)) for sight in self._watch.seen}
        missed = [f"the setting {name}" for name in variables if ("variable", name) in seen]
        for name, source in files.items():
            if ("file", os.path.abspath(name)) in seen and os.path.realpath(name) != os.path.realpath(source):
                missed.append(f"the job's file {name}")
        if missed:
            raise JobFailed(
                f"The script looks for {min(missed)} while it is imported, but only a task has that, and the "
                "top level runs once, before any task. Move that code into mapper_init() or reducer_init()."
            )


TOP_LEVEL = TopLevel()


def plain_values(job_class: type) -> Values:
    """Return copies of the numbers, strings and containers of these in a job's classes and in its module."""
    from mapreduce.analysis.pure import is_data

    owners = [sys.modules.get(job_class.__module__), *job_class.__mro__]
    values: Values = {
        (owner, name): value
        for owner in filter(None, owners)
        for name, value in vars(owner).items()
        if not name.startswith("__") and is_data(value)
    }
    return dict(zip(values, deepcopy(list(values.values())), strict=True))


def changed_since(before: Values) -> Values:
    """Return those of the earlier values that their names no longer have."""
    changed: Values = {}
    for (owner, name), value in before.items():
        now = vars(owner).get(name, value)
        if type(now) is not type(value) or now != value:
            changed[owner, name] = value
    return changed


@contextmanager
def put_back(earlier: Values) -> Iterator[None]:
    """Give names their earlier values, for as long as the block lasts."""
    with ExitStack() as stack:
        for (owner, name), value in earlier.items():
            stack.callback(setattr, owner, name, getattr(owner, name, value))
            setattr(owner, name, value)
        yield
