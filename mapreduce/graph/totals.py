"""What a superstep adds up to."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.graph.layout import phase_of
from mapreduce.graph.program import Fold
from mapreduce.tasks.user_errors import user_code


@dataclass
class Totals:
    vertices: int = 0
    edges: int = 0
    active: int = 0  # the vertices that ran
    awake: int = 0  # those that have not voted to halt
    messages: int = 0
    sealed: bool = False  # whether any message is
    aggregates: dict[str, Any] = field(default_factory=dict)

    def add(self, other: "Totals", folds: Mapping[str, Fold], task: TaskContext) -> None:
        self.vertices += other.vertices
        self.edges += other.edges
        self.active += other.active
        self.awake += other.awake
        self.messages += other.messages
        self.sealed |= other.sealed
        for name, value in other.aggregates.items():
            self.fold(name, folds[name], [value], task)

    def fold(self, name: str, fold: Fold, values: list[Any], task: TaskContext) -> None:
        """One at a time from the left, so that it does not matter how the values were batched."""
        with user_code(phase_of(task), lambda: f"the aggregate {name!r}", task):
            if name not in self.aggregates:
                self.aggregates[name] = deepcopy(values.pop(0))  # a fold may change its first argument
            self.aggregates[name] = reduce(fold, values, self.aggregates[name])
