"""mrjob starts a process for each task. Ours last longer, so what a task changes is put back."""

import os
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})


@contextmanager
def import_path(entries: list[str]) -> Iterator[None]:
    before, sys.path[:0] = sys.path[:], entries
    try:
        yield
    finally:
        sys.path[:] = before


@contextmanager
def shared_state(job: object, function: Any) -> Iterator[None]:
    """The variables of the job's classes and of the function's module, and the items of their containers.

    A total that is kept there and yielded by `_final` would otherwise be counted again for the next file.
    """
    module: dict[str, Any] = getattr(function, "__globals__", {})
    not_the_scripts = "mapreduce.", "builtins"
    classes = [kind for kind in type(job).__mro__ if not kind.__module__.startswith(not_the_scripts)]
    in_module, *in_classes = (_variables(names) for names in (module, *map(vars, classes)))
    values = [value for names in (in_module, *in_classes) for value in names.values()]
    contents = [(value, copy(value)) for value in values if isinstance(value, dict | set | list | deque)]
    yield
    module.update(in_module)
    for kind, names in zip(classes, in_classes, strict=True):
        for name, value in names.items():
            if vars(kind).get(name) is not value:
                setattr(kind, name, value)
    for container, content in contents:
        container.clear()
        container.update(content) if isinstance(container, dict | set) else container.extend(content)


def _variables(names: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in names.items() if not name.startswith("__")}
