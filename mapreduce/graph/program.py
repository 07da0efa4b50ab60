"""VertexProgram, which a user subclasses to say what a graph job does."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from mapreduce.config import overrides
from mapreduce.context import Context
from mapreduce.graph.lines import AdjacencyList

if TYPE_CHECKING:
    from mapreduce.core.leaves.graph import Vertex

Fold = Callable[[Any, Any], Any]
DEFAULT_PARSE = AdjacencyList()


class VertexProgram:
    """Says how to read a graph, and what each vertex does in a superstep.

    Each task starts from a copy of the submitted object, so whatever must last belongs in a vertex.
    """

    # The name of each global aggregate, and how two of its values become one.
    aggregates: Mapping[str, Fold] = MappingProxyType({})

    @cached_property
    def context(self) -> Context:
        """The task's counters and side inputs, as a mapper has them."""
        return Context()

    def setup_process(self) -> None:
        """Runs once in each task process, before it first calls the other methods. Load a model here."""

    def setup(self) -> None:
        """Prepare before each task calls the other methods. Load side files here."""

    def parse(self, line: Any) -> Any:
        """Return `(id, value, edges)` or None, or yield any number of those.

        The default reads `id neighbour ...`. `edges` holds ids, or maps ids to weights.
        Lines with one id add up to one vertex.
        """
        return DEFAULT_PARSE(line)

    def compute(self, vertex: Vertex, messages: Sequence[Any]) -> None:
        """Runs in each superstep, for each vertex that has messages or has not voted to halt."""
        raise NotImplementedError

    def combine(self, first: Any, second: Any) -> Any:
        """Return the one message that replaces two for the same vertex. Optional, and must be associative."""
        raise NotImplementedError

    def output(self, vertex_id: Any, value: Any) -> Any:
        """Return what to write as a vertex's value at the end."""
        return value


def defines(program: VertexProgram, method: str) -> bool:
    """Return whether the program has its own version of a method of VertexProgram."""
    return overrides(program, method, VertexProgram)
