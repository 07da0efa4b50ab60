"""Says for `explain` whether a node's function will be compiled, by translating it as it is now."""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from typing import cast

from mapreduce.analysis.fields import fields_read
from mapreduce.compiler.program import Refusal
from mapreduce.compiler.translation import translate
from mapreduce.config import BatchMapper, Code, Reducer, TableMapper, overrides
from mapreduce.context import Context
from mapreduce.formats import Csv, JsonLines, Parquet
from mapreduce.planning.nodes import Graph, Map, NodeId, Reduce, Scan, Shuffle
from mapreduce.tasks.calling.compiling import is_users
from mapreduce.tasks.calling.process_setup import has_process_setup
from mapreduce.tasks.concurrent.options import CallOptions
from mapreduce.tasks.wrappers.base import Wrapper
from mapreduce.tasks.wrappers.composed import Composed


def how_it_runs(graph: Graph, number: NodeId) -> Iterator[str]:
    """Yield a line for each thing that is done to the function of a map, a reduce or a shuffle's combiner."""
    if not graph.may_compile:
        return
    match node := graph[number]:
        case Map() if calls := node.step.calls:
            yield _limits(calls)
        case Map() | Reduce() if node.step.allowance.timeout_s:
            yield "interpreted, since record_timeout= times each call"
        case Map(mapper=mapper) if not isinstance(mapper, BatchMapper | TableMapper):
            yield from _compiled(mapper, "map")
            yield from _pruned(node, graph[node.source])
        case Reduce() if cast(Shuffle, graph[node.source]).folded:
            if is_users(node.reducer.reduce):
                yield "folded on the map side, since it only sums, counts or takes extremes of integers"
        case Reduce(reducer=reducer) | Shuffle(combiner=Reducer() as reducer):
            yield from _compiled(reducer, "reduce")


def _limits(calls: CallOptions) -> str:
    at_once = (
        f"up to {calls.permits:,} at once"
        if calls.in_flight or calls.has_async
        else "one at a time in each task"
    )
    rate = [f"{calls.rate_per_s:,.4g} a second"] if calls.rate_per_s else []
    tries = [f"with up to {calls.retries + 1:,} tries each"] if calls.retries else []
    memo = [f"unless {calls.memo} has the result"] if calls.memo else []
    return ", ".join([f"called {at_once}", *rate, *tries, *memo])


def _compiled(code: Code, method: str) -> Iterator[str]:
    if not is_users(getattr(code, method)):
        return
    code = copy(code)
    context = vars(code)["context"] = Context(side=defaultdict(dict))
    if isinstance(code, Wrapper) and code.makes_its_function:
        yield "compiled, if its `__call__` can be and what it holds is plain data"
        return
    has_setup = overrides(code, "setup") or has_process_setup(code)
    if isinstance(code, Composed):
        code.parts = list(map(copy, code.parts))
        for part in code.parts:
            vars(part)["context"] = context
    try:
        program = translate(
            getattr(code, method), context, is_reducer=method == "reduce", is_rehearsal=has_setup
        )
    except Refusal as refusal:
        yield f"interpreted, since {refusal.reason()}"
        return
    is_certain = isinstance(code, Wrapper) or not has_setup  # A wrapper's setup is ours.
    yield "compiled" if is_certain else "compiled, if what its setup makes is plain data"
    for instruction in program.left_to_python():
        if instruction.place:  # Otherwise it is ours, and is for a task's first record.
            yield f"left to Python: a record for which {instruction.place} {instruction.reason}"


def _pruned(node: Map, source: object) -> Iterator[str]:
    mapper = node.mapper
    is_prunable = isinstance(source, Scan) and type(source.input.feed.reader) in (Csv, JsonLines, Parquet)
    if not is_prunable or overrides(mapper, "parse"):
        return
    fields = node.fields if isinstance(mapper, Wrapper) else fields_read(mapper.map, 1)
    if fields is not None:
        yield f"only these fields are made: {', '.join(sorted(fields)) or 'none'}"
