"""A graph job, as it is given to `mapreduce()`."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from mapreduce.config import MapReduce, PathLike, Step
from mapreduce.graph.program import VertexProgram, defines
from mapreduce.planning.calls import is_async


@dataclass(eq=False)
class GraphJob(Step):
    """A vertex program and its graph, as a job or a step of one. docs/reference/graph.md has each field."""

    input: Any
    program: VertexProgram
    output_folder: PathLike | None = None
    _: KW_ONLY
    max_supersteps: int | None = None
    checkpoint_every: int = 20

    def __post_init__(self) -> None:
        config = self.checked()  # It makes lists of iterators, which could be read only once.
        self.input, self.files = config.input, config.files

    def sources(self) -> Mapping[Any, object]:
        return dict.fromkeys(self.checked().mappers(), self.program)

    def checked(self) -> MapReduce:
        """Check the settings, and return those that it shares with `MapReduce` as one of those."""
        _check_program(self.program)
        if isinstance(self.input, Mapping):
            raise TypeError("the input of a graph job must be paths, URLs, Items(...) or one step")
        for name in ("checkpoint_every", *(() if self.max_supersteps is None else ["max_supersteps"])):
            if type(number := getattr(self, name)) is not int or number < 1:
                raise ValueError(f"{name} must be a whole number from 1, not {number!r}")
        shared = {field.name for field in fields(MapReduce)} & {field.name for field in fields(self)}
        return MapReduce(**{name: getattr(self, name) for name in shared})


def _check_program(program: object) -> None:
    """Raise TypeError unless this is a VertexProgram whose methods would all run as they are written."""
    if isinstance(program, type):
        raise TypeError(f"program must be an object, not a class: write {program.__name__}()")
    if not isinstance(program, VertexProgram):
        raise TypeError(f"program must be a VertexProgram, not {program!r}")
    name = type(program).__name__
    if not defines(program, "compute"):
        raise TypeError(f"{name} defines no compute()")
    if inspect.isgeneratorfunction(program.compute):
        raise TypeError(f"{name}.compute() must not yield: call vertex.send() and set vertex.value")
    for method in ("setup", "parse", "compute", "combine", "output"):
        if is_async(getattr(program, method)):
            raise TypeError(f"{name}.{method}() must not be async, or it would never run")
    if inspect.isgeneratorfunction(program.setup):
        raise TypeError(f"{name}.setup() must not yield, or it would never run")
    if isinstance(program.parse, type):
        raise TypeError(f"parse must be an object, not a class: write {program.parse.__name__}()")
    if not isinstance(program.aggregates, Mapping) or not all(map(callable, program.aggregates.values())):
        raise TypeError(f'{name}.aggregates must map names to functions, as in {{"total": operator.add}}')
