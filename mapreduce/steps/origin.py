"""The names by which a job's output is known for its own when it is run again."""

from itertools import count

from mapreduce.config import MapReduce
from mapreduce.planning.inputs import input_names
from mapreduce.storage.manifest import Origin

MAX_REPEATS = 1000  # a step is named for each way that leads to it, and those can double with every step


def origin_of(job: MapReduce) -> Origin:
    inputs: list[str] = []
    code: list[str] = []
    seen, repeats = set[MapReduce](), count()

    def visit(step: MapReduce) -> None:
        if step in seen and next(repeats) >= MAX_REPEATS:
            return
        seen.add(step)
        for source, mapper in step.mappers().items():
            if isinstance(source, MapReduce):
                visit(source)
            else:
                inputs.extend(input_names(source))
            code.append(_name(vars(mapper).get("map", mapper)))
        if step.reducer is not None:
            code.append(_name(step.reducer))

    visit(job)
    return Origin(", ".join(inputs), ", ".join(code))


def _name(code: object) -> str:
    return str(getattr(code, "__name__", type(code).__name__))
