"""What `compute` is given."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from mapreduce.graph.messages import NUMBERS, USUAL_IDS, check_id, wrap

if TYPE_CHECKING:
    from mapreduce.graph.edges import EdgeReader
    from mapreduce.graph.outbox import Outbox
    from mapreduce.graph.totals import Totals


class Vertex:
    """One vertex in one superstep. It is valid only during the call, and only `value` is for changing."""

    __slots__ = (
        "_aggregated",
        "_awake",
        "_broadcast",
        "_contributions",
        "_degree",
        "_edges",
        "_outbox",
        "_sender",
        "id",
        "superstep",
        "total_vertices",
        "value",
    )

    id: Any
    value: Any
    superstep: int  # from 0
    total_vertices: int  # in the whole graph, when this superstep began

    def __init__(
        self, superstep: int, last: Totals, aggregates: Iterable[str], edges: EdgeReader, outbox: Outbox
    ) -> None:
        self.superstep, self.total_vertices = superstep, last.vertices
        self._aggregated, self._edges, self._outbox = last.aggregates, edges, outbox
        self._contributions: dict[str, list[Any]] = {name: [] for name in aggregates}
        self.id = self.value = self._broadcast = None
        self._degree = self._sender = 0
        self._awake = True

    def __repr__(self) -> str:
        return f"<Vertex {self.id!r} in superstep {self.superstep}: {self.value!r}>"

    @property
    def degree(self) -> int:
        """`len(edges)`, without loading them."""
        return self._degree

    @property
    def edges(self) -> Sequence[Any]:
        """The id that each edge out leads to, in input order."""
        return self._edges.of(self._sender, self._degree)[0] if self._degree else ()

    @property
    def weights(self) -> Sequence[Any]:
        """The weight of each of `edges`: 1 where none was given."""
        return self._edges.of(self._sender, self._degree)[1] if self._degree else ()

    def send(self, to: Any, message: Any) -> None:
        """It arrives in the next superstep, and wakes that vertex or creates it."""
        if type(to) not in USUAL_IDS:
            check_id(to)
        self._outbox.add(to, message if type(message) in NUMBERS else wrap(message))

    def send_to_neighbours(self, message: Any) -> None:
        """Along every edge out. Much faster than a `send` for each."""
        if type(message) not in NUMBERS:
            message = wrap(message)
        if self._broadcast is None and type(message) is not bytes:
            self._broadcast = message
            return
        for neighbour in self.edges:
            self._outbox.add(neighbour, message)

    def vote_to_halt(self) -> None:
        """Do not run again until a message comes."""
        self._awake = False

    def aggregate(self, name: str, value: Any) -> None:
        """Contribute to one of the program's `aggregates`."""
        try:
            self._contributions[name].append(value)
        except KeyError:
            raise _undeclared(name) from None

    def aggregated(self, name: str, default: Any = None) -> Any:
        """The fold of all that was contributed in the superstep before, or `default` if nothing was."""
        if name not in self._contributions:
            raise _undeclared(name)
        return self._aggregated.get(name, default)


def _undeclared(name: str) -> LookupError:
    return LookupError(f"there is no aggregate {name!r}; declare it: aggregates = {{{name!r}: operator.add}}")
