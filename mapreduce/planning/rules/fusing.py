"""Fuses a step's mapper into the task before it, which is another mapper's or a reducer's.

Fusing must not change what a job does, so it is refused wherever it might. Each refusal has a reason, which
`explain` gives.

A chain is the steps that are fused into one task so far. A refusal calls the earlier step "it".
"""

from collections.abc import Iterator
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from mapreduce.config import BatchMapper, Code, Mapper, TableMapper, overrides
from mapreduce.planning.nodes import (
    Graph,
    Iterate,
    Map,
    Materialize,
    Node,
    NodeId,
    Pipe,
    Reduce,
    Scan,
    Shuffle,
    StepSettings,
    Tabulate,
    Union,
    Write,
)
from mapreduce.planning.rules.interference import (
    Codes,
    RecordClasses,
    why_they_may_interfere,
    why_they_may_not_overlap,
    why_they_need_own_processes,
)
from mapreduce.tasks.calling.process_setup import has_process_setup
from mapreduce.tasks.wrappers.base import remembers_records

MOST_STEPS = 16  # in one task, where each is a few frames deeper in the stack


class _Chain(Struct, frozen=True):
    """What runs in the tasks that make a node's pairs."""

    steps: int
    codes: tuple[Codes, ...]
    aligned_with: frozenset[NodeId] = frozenset()  # the materialised steps that these tasks map
    nodes: tuple[NodeId, ...] = ()  # its maps, and any reduce


def fuse_steps(graph: Graph) -> Graph:
    """Turn each `Materialize` into a `Pipe`, or give it the reason why not."""
    sides = {side for node in graph.nodes for side in node.step.sides.values()}
    changed: dict[NodeId, Node] = {}
    chains: dict[NodeId, _Chain] = {}
    codes = _codes_of(graph)
    for number, node in enumerate(graph.nodes):
        match node:
            case Map():
                own = _Chain(1, (codes[number],), frozenset(node.sources), (number,))
                chains[number] = own
                # The pipe before this map is provisional, and is undone if the two steps cannot share a task.
                if isinstance(pipe := changed.get(node.source), Pipe):
                    earlier = chains[pipe.source]
                    if reason := _refusal_at(graph, number, pipe.step, earlier, own):
                        changed[node.source] = Materialize(pipe.step, pipe.sources, reason)
                    else:
                        chains[number] = _followed(earlier, own)
                        changed[number] = replace(node, is_helped=_wants_helpers(node.step, pipe.step))
            case Union():
                chains[number] = _united([chains[source] for source in node.sources])
            case Reduce():
                chains[number] = _Chain(1, (codes[number],), nodes=(number,))
            case Materialize():
                reason = _refusal_after(graph, number, is_side=number in sides)
                changed[number] = replace(node, reason=reason) if reason else Pipe(node.step, node.sources)
    return graph.replacing(changed)


def _refusal_after(graph: Graph, number: NodeId, *, is_side: bool) -> str | None:
    """Say why a step's pairs must be stored, whichever mapper comes next, or return None."""
    readers = [graph[reader] for reader in graph.readers(number)]
    if not graph.may_fuse:
        return "fuse=False"
    if graph[number].step.is_cached:
        return "it is cached"
    if any(isinstance(reader, Write) for reader in readers):
        return "it has an output"
    if is_side:
        return "it is a side input"
    if len(readers) > 1:
        return "it has several readers"
    if isinstance(readers[0], Iterate):
        return "a graph job reads it"
    if isinstance(readers[0], Tabulate):  # That runs none of the user's code.
        return None
    if isinstance(graph.maker(number), Iterate):
        return "it is a graph job"
    if graph.has_names(number) and not (isinstance(readers[0], Map) and readers[0].by_file):
        return "its partitioner names its parts"
    return None


def _refusal_at(
    graph: Graph, number: NodeId, first: StepSettings, earlier: _Chain, later: _Chain
) -> str | None:
    """Say why a map must not share a stage with the steps before it, or return None if it may."""
    second, (next_codes,) = graph[number].step, later.codes
    adds_sides = bool(second.sides)
    if _wants_helpers(second, first):
        if reason := _refusal_of_helpers(graph, earlier, second):
            return f"the next step has other needs, and {reason}"
        return why_they_may_not_overlap(earlier.codes, next_codes, adds_sides=adds_sides)
    if reason := _refusal_between(first, earlier, second, later):
        return reason
    if _leads_to_a_model(graph, number):
        reason = why_they_need_own_processes(earlier.codes, next_codes)
        return reason or why_they_may_not_overlap(earlier.codes, next_codes, adds_sides=adds_sides)
    if any(has_process_setup(each) for codes in earlier.codes for each in codes.objects):
        return "it has a setup_process, so its work is likely to be worth keeping for a resume"
    return why_they_may_interfere(earlier.codes, next_codes, adds_sides=adds_sides)


def _wants_helpers(step: StepSettings, before: StepSettings) -> bool:
    return step.holders > 0 and not (before.holders or before.demand.needs)


def _leads_to_a_model(graph: Graph, number: NodeId) -> bool:
    """Return whether a map's pairs go, by way of other maps alone, to a step that could have helpers."""
    while not graph[number].step.holders:
        readers = graph.readers(number)
        if len(readers) != 1 or not isinstance(graph[readers[0]], Map | Materialize):
            return False
        if graph[readers[0]].step.holders:
            return True
        (number,) = readers
    return False


def _refusal_between(first: StepSettings, earlier: _Chain, second: StepSettings, later: _Chain) -> str | None:
    """Say why the two steps' options keep them out of one task, or return None if they do not."""
    if first.demand.needs != second.demand.needs:
        return "the next step has other needs"
    if first.calls or second.calls:
        return "concurrent calls have their tasks to themselves"
    if first.demand.concurrency or second.demand.concurrency:
        return "concurrency= limits one step only"
    if first.timeout_s or second.timeout_s:
        return "task_timeout= limits one step only"
    if earlier.steps == MOST_STEPS:
        return f"one task runs at most {MOST_STEPS} steps"
    if earlier.aligned_with.intersection(second.sides.values()):
        return "it maps a step that the next has as a side input"
    objects = [each for codes in earlier.codes for each in codes.objects]
    (next_codes,) = later.codes
    if any(isinstance(each, Code) and each._runs_alone for each in (*objects, *next_codes.objects)):
        return "a step of an mrjob script has its tasks to itself"
    return None


def _refusal_of_helpers(graph: Graph, earlier: _Chain, second: StepSettings) -> str | None:
    """Say why the earlier steps must not run in helpers, or return None if they may."""
    for node in map(graph.__getitem__, earlier.nodes):
        if not (isinstance(node, Map) and _takes_single_records(node.mapper)):
            return "helpers run only mappers of single records"
        if remembers_records(node.mapper):
            return "a helper would see only some of the records, which a mapper remembers"
        step = node.step
        if (
            node.by_file
            or step.calls
            or step.demand.concurrency
            or step.allowance.timeout_s
            or step.timeout_s
        ):
            return "it has limits that helpers would not keep"
    for source in map(graph.__getitem__, earlier.aligned_with):
        if not (isinstance(source, Scan) and source.input.is_quick_to_reread):
            return "each helper would have to fetch all of the input"
        if source.input.limit:
            return "only the first records are read"
        if len(source.input.tasks) < second.holders:
            return "can run more tasks at once than this one has"
    return "limits of its own" if second.calls or second.timeout_s else None


def _takes_single_records(mapper: Mapper) -> bool:
    """Return whether all that a mapper gives for a record comes before it gets the next."""
    holds_records = any(overrides(mapper, method) for method in ("parse", "groupby", "teardown"))
    return not (holds_records or mapper._runs_alone or isinstance(mapper, BatchMapper | TableMapper))


def _codes_of(graph: Graph) -> dict[NodeId, Codes]:
    """Return the user's code that runs in the tasks of each map, reduce and loop."""
    records = RecordClasses()
    codes: dict[NodeId, Codes] = {}
    for number, node in enumerate(graph.nodes):
        match node:
            case Scan():
                records.roots += node.input.classes
            case Map():
                codes[number] = Codes(_in_map_task(graph, number), records)
            case Reduce():
                shuffle = cast(Shuffle, graph[node.source])
                codes[number] = Codes([node.reducer, shuffle.sort_key, node.sort_values], records)
            case Iterate():
                records.roots.append(node.loop.code)
    return codes


def _in_map_task(graph: Graph, number: NodeId) -> Iterator[object]:
    """Yield a mapper, with any reader before it and whatever takes its pairs in the same task."""
    node = cast(Map, graph[number])
    yield node.mapper
    if isinstance(source := graph[node.source], Scan):
        yield source.input.feed.reader
    (reader,) = graph.readers(number)
    if isinstance(graph[reader], Union):
        (reader,) = graph.readers(reader)
    match taker := graph[reader]:
        case Shuffle():
            yield from (taker.combiner, taker.name_of, taker.folded)
        case Write():
            yield taker.writer


def _followed(earlier: _Chain, later: _Chain) -> _Chain:
    return _Chain(
        earlier.steps + 1, earlier.codes + later.codes, earlier.aligned_with, earlier.nodes + later.nodes
    )


def _united(chains: list[_Chain]) -> _Chain:
    return _Chain(
        max(chain.steps for chain in chains),
        tuple(codes for chain in chains for codes in chain.codes),
        frozenset().union(*(chain.aligned_with for chain in chains)),
        tuple(number for chain in chains for number in chain.nodes),
    )
