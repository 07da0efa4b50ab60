"""The three stages that turn a graph's input into partitions for supersteps: parse, build and link.

Parse shuffles the input by vertex id. Each (value, targets, weights) that it gives for an id is called a
line. A sender is a vertex with edges out. Build stores the senders' edges in runs of about RUN_EDGES edges,
and a hub is a vertex with more than that. Link indexes the edges in the partitions where they end.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.config import Mapper, Pair
from mapreduce.core.errors import short_repr
from mapreduce.core.leaves.graph import link_vertices, renumber_edges
from mapreduce.core.pickling import dumps, loads
from mapreduce.core.sorter import Sorter
from mapreduce.graph import layout
from mapreduce.graph.algorithms import Components
from mapreduce.graph.edges import EdgeWriter
from mapreduce.graph.ids import USUAL_IDS, check_id
from mapreduce.graph.layout import RUN_EDGES, GraphSettings, Index, own_frames
from mapreduce.graph.lines import Fields
from mapreduce.graph.program import DEFAULT_PARSE, VertexProgram, defines
from mapreduce.graph.totals import Totals
from mapreduce.tasks.calling.errors import heading, user_code
from mapreduce.tasks.calling.lifecycle import run_setup
from mapreduce.tasks.map_task import MapTask


@dataclass(frozen=True)
class Parse:
    """The first stage's body: a map task that parses the input, and shuffles the vertices by id."""

    settings: GraphSettings
    task: MapTask  # Its mapper is replaced by one for the task's own program.
    of_pairs: bool

    def __call__(self, task: TaskContext) -> None:
        program = self.settings.attached_program(task)
        mapper = Parsing(program, of_pairs=self.of_pairs)
        # A context that outlasts the task is renewed in place, so mapper and program must share it.
        vars(mapper)["context"] = program.context
        replace(self.task, mapping=replace(self.task.mapping, mapper=mapper))(task)


class Parsing(Mapper):
    """Calls the program's `parse`, and gives pairs of an id and (value, targets, weights or None)."""

    def __init__(self, program: VertexProgram, *, of_pairs: bool) -> None:
        """With `of_pairs` the input is a step, and `parse` gets each key too."""
        self._program, self.of_pairs = program, of_pairs

    def setup(self) -> None:
        vars(self._program)["context"] = self.context
        run_setup(self._program)

    def _fields(self) -> Fields | None:
        """Return the program's `parse` if that is one of the parsers in `lines.py`, and otherwise None."""
        parse: object = self._program.parse if defines(self._program, "parse") else DEFAULT_PARSE
        return parse if isinstance(parse, Fields) else None

    def map(self, key: Any, value: Any) -> list[Pair]:
        # A line's key is its number, so this is a file's first line, which may be a header.
        if key == 1 and isinstance(value, str) and self.context.path and (fields := self._fields()):
            fields.refuse_header(value)
        record = (key, value) if self.of_pairs else value
        parsed: Any
        if isinstance(record, tuple) and len(record) == 2 and (fields := self._fields()):
            parsed = fields.of_pair(*record)
        else:
            parsed = self._program.parse(record)
        if parsed is None:
            return []
        if type(parsed) is not list and not _is_several(parsed):
            parsed = [parsed]
        pairs: list[Pair] = []
        # For Components, edges count both ways, whatever its `parse` is.
        both_ways = isinstance(self._program, Components)
        for vertex in parsed:
            if not isinstance(vertex, tuple) or len(vertex) != 3:
                raise TypeError(f"expected (id, value, edges) from parse(), but got {short_repr(vertex)}")
            vertex_id, value, edges = vertex
            targets, weights = (edges, None) if type(edges) is list else _columns(edges)
            if type(vertex_id) not in USUAL_IDS or not USUAL_IDS.issuperset(map(type, targets)):
                _check_ids(vertex_id, targets, weighted=weights is not None)
            if len(targets) > RUN_EDGES:
                pairs += _pairs_of_hub(vertex_id, value, targets, weights)
            else:
                # The list is copied, since `parse` may fill the same one for its next vertex.
                pairs.append((vertex_id, (value, targets[:], weights)))
            if both_ways:
                pairs += [(target, (None, (vertex_id,), None)) for target in targets]
        return pairs


def _is_several(parsed: object) -> bool:
    """Return whether `parse` has given any number of vertices, and not one vertex or something wrong."""
    return not isinstance(parsed, tuple | str | bytes | Mapping) and isinstance(parsed, Iterable)


def _check_ids(vertex_id: Any, targets: Sequence[Any], *, weighted: bool) -> None:
    """Raise an error unless the vertex's id and all its targets can be ids."""
    for each in (vertex_id, *targets):
        check_id(each)
        # Ids may be tuples, but from one that is not, this is far more likely an id with its weight.
        if not weighted and not isinstance(vertex_id, tuple) and type(each) is tuple and len(each) == 2:
            raise TypeError(
                f"the edge {short_repr(each)} could be an id, or an id and a weight; "
                "give the edges as a dict of id to weight"
            )


def _pairs_of_hub(
    vertex_id: Any, value: Any, targets: Sequence[Any], weights: Sequence[Any] | None
) -> Iterator[Pair]:
    """Yield a vertex's edges in pieces that each fit a run. Only the first piece has its value."""
    for start in range(0, len(targets), RUN_EDGES):
        piece = slice(start, start + RUN_EDGES)
        yield vertex_id, (value, targets[piece], weights[piece] if weights else None)
        value = None


def _columns(edges: Any) -> tuple[Sequence[Any], Sequence[Any] | None]:
    """Return the targets and the weights of the edges that `parse` gave. With no weights, those are None."""
    if type(edges) is tuple:
        return edges, None
    if isinstance(edges, dict | Mapping):
        return tuple(edges), tuple(edges.values())
    if isinstance(edges, str | bytes) or not isinstance(edges, Iterable):
        raise TypeError(
            f"expected edges as a list of ids or a dict of id to weight, but got {short_repr(edges)}"
        )
    return tuple(edges), None


@dataclass(frozen=True)
class Build:
    """The second stage's body: makes one vertex of all the lines with one id, and writes out its edges."""

    settings: GraphSettings
    parsed: tuple[str, ...]  # the stages that parsed the input

    def __call__(self, task: TaskContext) -> None:
        vertices, edges = self.settings.vertex_writer(task), EdgeWriter(task, self.settings)
        sorter = Sorter(self.settings.budget_bytes, task.spills)
        for stage in self.parsed:
            for frame in task.frames(stage, task.attempt.task):
                sorter.add(frame)
                task.advance(len(frame) // 2)  # Sorting counts as half of the task's work.
        for vertex_id, lines in sorter.groups():
            value = lines[0][0] if len(lines) == 1 else _one_value(vertex_id, lines, task)
            vertices.add(vertex_id, value, edges.add(lines))
        task.stats["spills"] += sorter.spills
        vertices.flush()
        edges.close()


def _one_value(vertex_id: Any, lines: Sequence[Any], task: TaskContext) -> Any:
    """Return the value that a vertex's lines give it. Raises TaskError if they give two."""
    values = (value for value, _, _ in lines if value is not None)
    first = next(values, None)
    for other in values:
        with user_code("parse", lambda: f"vertex {short_repr(vertex_id)}", task):
            differs = other is not first and bool(other != first)
        if differs:
            raise TaskError(
                f"{heading('parse', f'vertex {short_repr(vertex_id)}')}\n"
                f"The input gives it two values: {short_repr(first)} and {short_repr(other)}."
            )
    return first


@dataclass(frozen=True)
class LinkEdges:
    """The third stage's body: indexes the edges that end in this partition.

    It also creates the targets that have no line. Its blocks are the graph, which never changes, and the
    vertices as superstep 0 finds them.
    """

    settings: GraphSettings
    built: str  # the stage that ran Build

    def __call__(self, task: TaskContext) -> None:
        # These are copied unchanged, so that one stage holds the whole graph.
        for block in (layout.RUNS, layout.EDGES, layout.ROUTES):
            for frame in own_frames(task, self.built, block):
                task.blocks.append(block, frame)
        index, vertices = Index({}), self.settings.vertex_writer(task)
        sorter = Sorter(self.settings.budget_bytes, task.spills)
        incoming = task.frames(self.built, layout.broadcast_to(task.attempt.task))
        for run, senders, edges in map(loads, incoming):
            task.blocks.append(layout.OUT_EDGES, edges)
            sorter.add(renumber_edges(edges, index.senders))
            index.first_senders[run] = index.senders
            index.senders += senders
            task.advance(len(edges))
        built = own_frames(task, self.built, layout.VERTICES)
        for frame in link_vertices(built, sorter.stream(), vertices):
            task.blocks.append(layout.SENDER_INDEX, frame)
        task.stats["spills"] += sorter.spills
        vertices.flush()
        task.blocks.append(layout.INDEX, dumps(index))
        totals = Totals(vertices=vertices.vertices, edges=vertices.edges, awake=vertices.awake)
        task.blocks.append(layout.TOTALS, dumps(totals))
