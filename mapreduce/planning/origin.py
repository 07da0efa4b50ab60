"""The names by which a job's output is known for its own when it is run again."""

import os
from collections.abc import Iterator
from itertools import count

from mapreduce.config import Items, Step
from mapreduce.storage.manifest import Origin

MAX_REPEATS = 1000  # a step is named for each way that leads to it, and those can double with every step


def origin_of(last: Step) -> Origin:
    parts: list[Origin] = []
    seen, repeats = set[Step](), count()
    stack: list[Step | Origin] = [last]  # A chain may be longer than Python's own stack.
    while stack:
        if isinstance(top := stack.pop(), Origin):
            parts.append(top)
        elif top not in seen or next(repeats) < MAX_REPEATS:
            seen.add(top)
            stack += reversed(list(_parts(top)))
    return Origin(", ".join(part.input for part in parts if part.input), ", ".join(p.code for p in parts))


def name_of(step: Step) -> str:
    """As people see it: what `name=` says, or else the step's own classes."""
    codes = (part.code for part in _parts(step) if isinstance(part, Origin))
    own = [code for code in dict.fromkeys(codes) if code != "Mapper"]
    return step.name or ", ".join(own) or "Mapper"


def _parts(step: Step) -> Iterator[Step | Origin]:
    """In order: the steps that it reads, and the names of its own inputs and code."""
    for source, code in step.sources().items():
        if isinstance(source, Step):
            yield source
        yield Origin(", ".join(_input_names(source)), _code_name(vars(code).get("map", code)))
    if (reducer := getattr(step, "reducer", None)) is not None:
        yield Origin("", _code_name(reducer))


def _input_names(source: object) -> list[str]:
    paths = source if isinstance(source, tuple) else ["Items" if isinstance(source, Items) else source]
    return [os.fspath(path) for path in paths if isinstance(path, str | os.PathLike)]


def _code_name(code: object) -> str:
    return str(getattr(code, "__name__", type(code).__name__))
