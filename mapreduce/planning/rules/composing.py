"""Makes one mapper of a dataset's fused operations, where none could notice that its records are not copies.

That spares each task a program for every operation, and each record the checks that stand for a copy.
"""

import dataclasses
from copy import copy
from typing import TypeGuard, cast

from msgspec.structs import replace

from mapreduce.config import BatchMapper, TableMapper
from mapreduce.planning.nodes import Graph, Map, Node, NodeId, Pipe
from mapreduce.planning.rules.interference import effects_in_a_step
from mapreduce.tasks.wrappers.base import FUSED_NAMES, Function, Label, Wrapper
from mapreduce.tasks.wrappers.composed import Composed, parts_of


def compose_operations(graph: Graph) -> Graph:
    """Move each operation that allows it into the map before it, and leave a pipe in its place."""
    nodes = list(graph.nodes)
    for number, later in graph.each(Map):
        first: NodeId = later.source
        while isinstance(nodes[first], Pipe):
            first = nodes[first].source
        if first != later.source and _is_plain(earlier := nodes[first]) and _may_follow(earlier, later):
            nodes[first], nodes[number] = _composed(earlier, later), Pipe(later.step, later.sources)
    return graph.replacing(dict(enumerate(nodes)))


def _is_plain(node: Node) -> TypeGuard[Map]:
    """Return whether a node runs operations on single records that have no options, and will be compiled."""
    if not (isinstance(node, Map) and isinstance(node.mapper, Wrapper)):
        return False
    if (
        isinstance(node.mapper, BatchMapper | TableMapper)
        or node.step.allowance.limit
        or node.step.allowance.timeout_s
        or node.step.calls
        or node.step.files.files
    ):
        return False
    return keeps_no_state(node.mapper)


def keeps_no_state(operation: Wrapper) -> bool:
    """Return whether an operation certainly gives the same each time that it gets a record."""
    function = operation.function
    return operation.is_cheap or _is_pure(function) or not effects_in_a_step(function).keeps_state


def _may_follow(earlier: Map, later: Map) -> bool:
    if not _is_plain(later) or later.is_helped or (earlier.step.sides and later.step.sides):
        return False
    operation = cast(Wrapper, later.mapper)
    if operation.is_cheap:
        return True
    # Several records could share an object that even reading changes, such as a defaultdict or an iterator.
    if any(cast(Wrapper, part).gives_several for part in parts_of(earlier.mapper)):
        return False
    return _is_pure(operation.function) or not effects_in_a_step(operation.function).changes_arguments


def _is_pure(function: Function) -> bool:
    from mapreduce.compiler.calls import is_pure

    return is_pure(function)


def _composed(earlier: Map, later: Map) -> Map:
    parts = [*_named_parts(earlier), *_named_parts(later)]
    names = FUSED_NAMES.join(dict.fromkeys(part.label.name for part in parts))
    shown = FUSED_NAMES.join(dict.fromkeys(part.label.shown for part in parts))
    step = replace(
        earlier.step,
        name=shown,
        sides=earlier.step.sides or later.step.sides,
        speculate=earlier.step.speculate and later.step.speculate,
    )
    mapper = Composed(Label(names, shown), parts)
    return replace(
        earlier, step=step, mapper=mapper, may_split=earlier.may_split or later.may_split, lends_values=False
    )


def _named_parts(node: Map) -> list[Wrapper]:
    """Return a map's parts, each with the name of its own step, which the user may have chosen."""
    if isinstance(node.mapper, Composed):
        return list(parts_of(node.mapper))
    part = copy(cast(Wrapper, node.mapper))
    part.label = dataclasses.replace(part.label, shown=node.step.name)
    return [part]
