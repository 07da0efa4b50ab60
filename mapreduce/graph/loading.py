"""From lines to partitions that supersteps can run on: parse, build, link."""

from collections.abc import Iterable, Mapping, Sequence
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
from mapreduce.tasks.bodies import MapTask
from mapreduce.tasks.calling.errors import heading, user_code
from mapreduce.tasks.feeds.files import StepFeed
from mapreduce.tasks.operators.producer import run_setup


@dataclass(frozen=True)
class Parse:
    settings: GraphSettings
    task: MapTask  # Its mapper is replaced by one for the task's own program.

    def __call__(self, task: TaskContext) -> None:
        program = self.settings.attached_program(task)
        mapper = Parsing(program, of_pairs=isinstance(self.task.feed, StepFeed))
        # A context that outlasts the task is renewed in place, so the two must share it.
        vars(mapper)["context"] = program.context
        replace(self.task, mapper=mapper)(task)


class Parsing(Mapper):
    """Gives pairs of an id and (value, targets, weights or None)."""

    def __init__(self, program: VertexProgram, *, of_pairs: bool) -> None:
        """With `of_pairs` the input is a step, and `parse` gets each key too."""
        self._program, self._of_pairs = program, of_pairs

    def setup(self) -> None:
        vars(self._program)["context"] = self.context
        run_setup(self._program)

    def _fields(self) -> Fields | None:
        parse: object = self._program.parse if defines(self._program, "parse") else DEFAULT_PARSE
        return parse if isinstance(parse, Fields) else None

    def map(self, key: Any, value: Any) -> list[Pair]:
        if key == 1 and isinstance(value, str) and self.context.path and (fields := self._fields()):
            fields.refuse_header(value)
        if not self._of_pairs:
            parsed = self._program.parse(value)
        elif fields := self._fields():
            parsed = fields.of_pair(key, value)
        else:
            parsed = self._program.parse((key, value))
        if parsed is None:
            return []
        if type(parsed) is not list and (
            isinstance(parsed, tuple | str | bytes | Mapping) or not isinstance(parsed, Iterable)
        ):
            parsed = [parsed]
        pairs: list[Pair] = []
        both_ways = isinstance(self._program, Components)  # whatever its `parse` is
        for vertex in parsed:
            if not isinstance(vertex, tuple) or len(vertex) != 3:
                raise TypeError(f"expected (id, value, edges) from parse(), but got {short_repr(vertex)}")
            vertex_id, value, edges = vertex
            targets, weights = (edges, None) if type(edges) is list else _columns(edges)
            if type(vertex_id) not in USUAL_IDS or not USUAL_IDS.issuperset(map(type, targets)):
                _check_ids(vertex_id, targets, weighted=weights is not None)
            pairs.append((vertex_id, (value, targets[:RUN_EDGES], weights and weights[:RUN_EDGES])))
            if len(targets) > RUN_EDGES:
                parts = (slice(at, at + RUN_EDGES) for at in range(RUN_EDGES, len(targets), RUN_EDGES))
                pairs += [(vertex_id, (None, targets[part], weights and weights[part])) for part in parts]
            if both_ways:
                pairs += [(target, (None, (vertex_id,), None)) for target in targets]
        return pairs


def _check_ids(vertex_id: Any, targets: Sequence[Any], *, weighted: bool) -> None:
    for each in (vertex_id, *targets):
        check_id(each)
        # Ids may be tuples, but from one that is not, this is far more likely an id with its weight.
        if not weighted and not isinstance(vertex_id, tuple) and type(each) is tuple and len(each) == 2:
            raise TypeError(
                f"the edge {short_repr(each)} could be an id, or an id and a weight; "
                "give the edges as a dict of id to weight"
            )


def _columns(edges: Any) -> tuple[Sequence[Any], Sequence[Any] | None]:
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
    """Makes one vertex of all the lines with one id."""

    settings: GraphSettings
    parsed: tuple[str, ...]

    def __call__(self, task: TaskContext) -> None:
        vertices, edges = self.settings.vertex_writer(task), EdgeWriter(task, self.settings)
        sorter = Sorter(self.settings.budget_bytes, task.spills)
        for frame in (f for stage in self.parsed for f in task.frames(stage, task.attempt.task)):
            sorter.add(frame)
            task.advance(len(frame) // 2)
        for vertex_id, lines in sorter.groups():
            value = lines[0][0] if len(lines) == 1 else _one_value(vertex_id, lines, task)
            vertices.add(vertex_id, value, edges.add(lines))
        task.stats["spills"] += sorter.spills
        vertices.flush()
        edges.close()


def _one_value(vertex_id: Any, lines: Sequence[Any], task: TaskContext) -> Any:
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
    """Takes in the edges that end in this partition, and creates the targets that have no line.

    Its blocks are the graph, which never changes, and the vertices as superstep 0 finds them.
    """

    settings: GraphSettings
    built: str

    def __call__(self, task: TaskContext) -> None:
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
        task.blocks.append(layout.TOTALS, dumps(Totals(vertices.vertices, vertices.edges, vertices.awake)))
