"""The names by which a job's output is known for its own when it is run again."""

from collections.abc import Iterator
from itertools import count

from mapreduce.config import MapReduce
from mapreduce.planning.inputs import input_names
from mapreduce.storage.manifest import Origin

MAX_REPEATS = 1000  # a step is named for each way that leads to it, and those can double with every step


def origin_of(job: MapReduce) -> Origin:
    inputs: list[str] = []
    code: list[str] = []
    seen, repeats = set[MapReduce](), count()
    stack: list[MapReduce | tuple[list[str], str]] = [job]  # A chain may be longer than Python's own stack.
    while stack:
        step = stack.pop()
        if not isinstance(step, MapReduce):
            inputs += step[0]
            code.append(step[1])
        elif step not in seen or next(repeats) < MAX_REPEATS:
            seen.add(step)
            stack += reversed(list(_parts(step)))
    return Origin(", ".join(inputs), ", ".join(code))


def _parts(step: MapReduce) -> Iterator[MapReduce | tuple[list[str], str]]:
    """In order: the steps that it reads, and the names of its own inputs and code."""
    for source, mapper in step.mappers().items():
        if isinstance(source, MapReduce):
            yield source
        yield (
            [] if isinstance(source, MapReduce) else list(input_names(source)),
            _name(vars(mapper).get("map", mapper)),
        )
    if step.reducer is not None:
        yield [], _name(step.reducer)


def _name(code: object) -> str:
    return str(getattr(code, "__name__", type(code).__name__))
