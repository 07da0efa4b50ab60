"""The counts and aggregates that a superstep's vertices add up."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.graph.layout import phase_of
from mapreduce.graph.program import Fold
from mapreduce.tasks.calling.errors import user_code


@dataclass
class Totals:
    """The counts and aggregates after a superstep, for one partition or added up over all."""

    vertices: int = 0
    edges: int = 0
    awake: int = 0  # the vertices that have not voted to halt
    active: int = 0  # the vertices for which `compute` ran
    messages: int = 0
    aggregates: dict[str, Any] = field(default_factory=dict)

    def add(self, other: "Totals", folds: Mapping[str, Fold], task: TaskContext) -> None:
        """Add another partition's totals to these, with the program's `folds` for the aggregates."""
        self.vertices += other.vertices
        self.edges += other.edges
        self.awake += other.awake
        self.active += other.active
        self.messages += other.messages
        ours = self.aggregates
        for name, value in other.aggregates.items():
            with user_code(phase_of(task), partial(_describe, name), task):
                ours[name] = folds[name](ours[name], value) if name in ours else value


class Aggregates:
    """Holds the last superstep's aggregates, and those that one partition's vertices are making."""

    def __init__(self, folds: Mapping[str, Fold], last: dict[str, Any]) -> None:
        self._folds, self._last = folds, last
        self.folded: dict[str, Any] = {}

    def add(self, name: str, value: Any) -> None:
        """Fold a value into this superstep's aggregate."""
        if name in self.folded:
            self.folded[name] = self._folds[name](self.folded[name], value)
        elif name in self._folds:
            self.folded[name] = deepcopy(value)  # A fold may change its first argument.
        else:
            raise _undeclared(name)

    def last(self, name: str, default: Any) -> Any:
        """Return an aggregate of the last superstep, or `default` if no vertex added to it."""
        if name not in self._folds:
            raise _undeclared(name)
        return self._last.get(name, default)


def _describe(name: str) -> str:
    return f"the aggregate {name!r}"


def _undeclared(name: str) -> LookupError:
    return LookupError(f"there is no aggregate {name!r}; declare it: aggregates = {{{name!r}: operator.add}}")
