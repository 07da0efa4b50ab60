"""The vertex programs that come ready made."""

import math
from collections.abc import Callable, Sequence
from operator import add
from typing import Any

from mapreduce.core.leaves.graph import Vertex
from mapreduce.graph.lines import EdgeList
from mapreduce.graph.program import VertexProgram

Parse = Callable[[Any], Any]


class _ReadyMade(VertexProgram):
    """A program whose `parse` can be given to its constructor, so that it needs no subclass."""

    def __init__(self, *, parse: Parse | None = None) -> None:
        if parse is not None:
            vars(self)["parse"] = parse


class Components(_ReadyMade):
    """Each vertex gets the least id of its connected component. Edges count in both directions."""

    combine = min  # type: ignore[assignment]

    def compute(self, vertex: Vertex, messages: Sequence[Any]) -> None:
        # `combine` has left at most one message, the least.
        if vertex.superstep == 0 or messages[0] < vertex.value:
            vertex.value = messages[0] if messages else vertex.id
            vertex.send_to_neighbours(vertex.value)
        vertex.vote_to_halt()


class PageRank(_ReadyMade):
    """Each vertex gets its PageRank, and the ranks sum to 1.

    The job ends when one superstep changes the ranks by less than `tolerance` in all.
    """

    aggregates = {"change": add, "stranded": add}  # noqa: RUF012

    def __init__(self, damping: float = 0.85, tolerance: float = 1e-8, *, parse: Parse | None = None) -> None:
        super().__init__(parse=parse)
        if not (0 <= damping < 1 and tolerance > 0):  # Otherwise it might never end.
            raise ValueError(
                f"expected 0 <= damping < 1 and tolerance > 0, but got {damping} and {tolerance}"
            )
        self.damping, self.tolerance = damping, tolerance

    def compute(self, vertex: Vertex, messages: Sequence[Any]) -> None:
        if vertex.superstep == 0:
            rank = 1 / vertex.total_vertices
        elif vertex.aggregated("change", math.inf) < self.tolerance:
            vertex.vote_to_halt()
            return
        else:
            # Every vertex gets an equal share of the random jumps, and of the rank that no edge carried.
            everyones = 1 - self.damping + self.damping * vertex.aggregated("stranded", 0)
            rank = everyones / vertex.total_vertices + self.damping * sum(messages)
            vertex.aggregate("change", abs(rank - vertex.value))
        vertex.value = rank
        if vertex.degree:
            vertex.send_to_neighbours(rank / vertex.degree)
        else:
            vertex.aggregate("stranded", rank)  # With no edges out, its rank is spread over all.


def _length(text: str) -> float:
    """Return the length of an edge from its text, as an int if it is all digits."""
    return _checked(int(text) if text.isdigit() else float(text))


def _checked(length: float) -> float:
    """Return the length, or raise ValueError if it is negative or NaN."""
    if not length >= 0:  # With a cycle of negative lengths the job would never end.
        raise ValueError(f"a length must be 0 or more, not {length}")
    return length


class ShortestPaths(_ReadyMade):
    """Each vertex gets its distance from `start`, or infinity if it cannot be reached.

    By default `start` is the least id.
    """

    parse = EdgeList(weight=_length)
    combine = min  # type: ignore[assignment]
    aggregates = {"start": min}  # noqa: RUF012

    def __init__(self, start: Any = None, *, parse: Parse | None = None) -> None:
        super().__init__(parse=parse)
        self.start = start

    def compute(self, vertex: Vertex, messages: Sequence[Any]) -> None:
        # Superstep 0 only chooses the start, which gives itself the distance 0 in superstep 1.
        if vertex.superstep == 0:
            vertex.value = math.inf
            if self.start in (None, vertex.id):
                vertex.aggregate("start", vertex.id)
            return
        if vertex.superstep == 1:
            if vertex.aggregated("start") is None:
                raise LookupError(f"the graph has no vertex {self.start!r} to start from")
            messages = [0] if vertex.id == vertex.aggregated("start") else []
        if messages and messages[0] < vertex.value:
            vertex.value = messages[0]
            for neighbour, weight in zip(vertex.edges, vertex.weights, strict=True):
                vertex.send(neighbour, vertex.value + _checked(weight))
        vertex.vote_to_halt()
