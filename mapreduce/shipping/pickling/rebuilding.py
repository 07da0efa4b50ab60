"""The functions that our pickles name. They are here so that a task need not import the pickler for them."""

import functools
from typing import Any

# By job, the classes, functions and modules that the inline engine's tasks use as they are, with no copy.
IN_PROCESS: dict[str, list[Any]] = {}


def in_process(job: str, index: int) -> Any:
    """Return one of the program's own classes, functions or modules, for an inline task."""
    return IN_PROCESS[job][index]


def cached(function: Any, options: dict[str, Any]) -> Any:
    """Return the function wrapped in a new, empty `lru_cache` with these options."""
    return functools.lru_cache(**options)(function)
