"""`explain`: plans a job, and says what its stages would be."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from framework.errors import printable
from framework.home.folders import Home
from framework.plan import Task
from framework.system.limits import default_slots
from mapreduce.client.rehearsal import how_it_runs
from mapreduce.client.submission import add_step, ends_of
from mapreduce.config import WORKING_METHODS, Code, Finished, Items, Step
from mapreduce.errors import show_without_traceback
from mapreduce.formats.items import ItemReader
from mapreduce.options import RunOptions
from mapreduce.planning import nodes
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.inputs import Consumer, Inputs
from mapreduce.planning.job import rehearse_steps
from mapreduce.planning.lowering.tasks import Lowered
from mapreduce.planning.nodes import Graph, Input, NodeId
from mapreduce.planning.splits import TASKS_PER_SLOT
from mapreduce.planning.target import Target
from mapreduce.planning.task_counts import TaskCount
from mapreduce.reducers import BuiltIn
from mapreduce.sizes import count_of, format_size
from mapreduce.tasks.calling.errors import shortened
from mapreduce.tasks.feeds.files import FileFeed
from mapreduce.tasks.wrappers.base import Wrapper


class Explanation(str):
    """Text that shows as it is at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def explain(
    step: Step | Sequence[Step],
    *,
    slots: int | None = None,
    fuse: bool | None = None,
    compile: bool | None = None,
) -> str:
    """Return a job's stages as text, with what is fused, pruned and compiled, and why the rest is not.

    It lists the input, but runs nothing and touches no output. `slots` are this machine's by default.
    """
    show_without_traceback()
    options = RunOptions.of(slots=slots, fuse=fuse, compile=compile, resume=False)
    builder = PlanBuilder(os.urandom(6).hex(), _NoEngine(options.slots or default_slots()), options)
    try:
        lowering = rehearse_steps(ends_of(step), add_step, builder, _UnspentInputs(builder))
    finally:
        builder.discard()
    lines = (line for stage in lowering.lowered for line in _lines_of(stage, lowering.graph))
    return Explanation("\n".join(map(printable, lines)))


class _NoEngine(Target):
    """Stands in for an engine, so that planning starts no process."""

    name = "none"

    def __init__(self, slots: int) -> None:
        self._slots = slots

    def slots(self) -> int:
        return self._slots

    def scratch_root(self) -> Path:
        return Home().scratch_root(None)


class _UnspentInputs(Inputs):
    """Plans inputs without consuming an iterator of items, which the real run will still need."""

    def items(self, consumer: Consumer, source: Items | Finished, limit: int | None) -> Input:
        if not (isinstance(source, Items) and source.is_iterator):
            return super().items(consumer, source, limit)
        tasks = (Task(),) * (TASKS_PER_SLOT * self._builder.engine.slots())
        feed = FileFeed(ItemReader(), consumer.config.encoding, consumer.config.errors)
        return Input("an iterator of items, which is taken to be small", feed, tasks, size_bytes=0)


def _lines_of(stage: Lowered, graph: Graph) -> Iterator[str]:
    """Yield a stage's heading, and a line for each thing that its tasks do."""
    title = f"{stage.kind} of {stage.step}" if stage.step else stage.kind
    yield f"{title}: {_tasks(stage.tasks)}"
    if not stage.nodes:  # It only prepares or concludes the work of others.
        return
    # The last node takes the pairs that the others make.
    *working, end = stage.nodes
    if stage.kind in ("map", "reduce", "supersteps"):
        source = graph[graph[working[0]].source]
        if isinstance(source, nodes.Scan):
            is_files = not isinstance(source.input.feed.reader, ItemReader)
            size = f", {format_size(source.input.size_bytes)}" if is_files else ""
            yield f"  read {source.input.name}{size}"
            if skipped := source.input.skipped_files:
                yield f"    skip {count_of(skipped, 'file')}, since a filter drops all in their folders"
            elif source.input.feed.folder_filter:
                yield "    skip any file whose folders show that a filter drops all of it"
        for place, number in enumerate(working):
            yield f"  {_work(graph[number])}{_joint(graph[number]) if place else ''}"
            yield from (f"    {line}" for line in how_it_runs(graph, number))
    yield f"  {_ending(graph, end, stage.kind)}"
    yield from (f"    {line}" for line in how_it_runs(graph, end))


def _joint(node: nodes.Node) -> str:
    return ", fed by helpers that run all the above" if cast(nodes.Map, node).is_helped else ", fused"


def _tasks(count: TaskCount) -> str:
    """Say how many tasks a stage has, and when it has none."""
    # Each entry of `counts` is the least number of emitted bytes at which it applies, and a number of tasks.
    numbers = [tasks for _, tasks in count.counts if tasks]
    if len(set(numbers)) > 1:
        text = f"{min(numbers)} to {count_of(max(numbers), 'task')}"
    else:
        text = count_of(max(numbers, default=0), "task")
    if len(count.counts) == 1:
        return text
    if not count.counts[0][1]:
        return f"{text}, if over {format_size(count.counts[1][0] - 1)} is shuffled"
    if not count.counts[-1][1]:
        return f"{text}, if at most {format_size(count.counts[-1][0] - 1)} is shuffled"
    return f"{text}, by how much is emitted"


def _work(node: nodes.Node) -> str:
    """Say what a node that maps, reduces or runs supersteps does, and with which of the user's code."""
    match node:
        case nodes.Map(mapper=Wrapper() as wrapper) | nodes.Reduce(reducer=Wrapper() as wrapper):
            return wrapper.label.shown
        case nodes.Map():
            lending = ", with no copy of a value that it passes on" if node.lends_values else ""
            return f"map with {_code(node.mapper)}{lending}"
        case nodes.Reduce():
            return "sort" if node.only_sorts else f"reduce with {_code(node.reducer)}"
        case _:
            return f"run the supersteps of {_code(cast(nodes.Iterate, node).loop.code)}"


def _ending(graph: Graph, end: NodeId, kind: str) -> str:
    """Say where a stage's pairs go."""
    match node := graph[end]:
        case nodes.Shuffle():
            return _shuffle(node, kind)
        case nodes.Pipe():
            return "store the pairs, not fused: it has fewer tasks than there are slots for the next step"
        case nodes.Materialize():
            return f"store the pairs, not fused: {node.reason}"
        case nodes.Tabulate():
            return "store the pairs as tables, not fused: a TableMapper needs the same types in all"
        case nodes.Position(stop=stop):
            return (
                "store the records, to number them" if stop is None else f"store the first {stop:,} records"
            )
        case nodes.Index():
            return "store the records by key, and measure them for the join"
        case nodes.Match():
            size = format_size(node.least_bytes)
            return f"store the records, to fetch only their matches if the other side takes over {size}"
        case _:
            write = cast(nodes.Write, node)
            if write.gathers and kind != "write":
                return "store the pairs, to gather them into parts"
            folder = write.config.output_folder
            return "give the pairs to the program" if folder is None else f"write {os.fspath(folder)}"


def _shuffle(node: nodes.Shuffle, kind: str) -> str:
    """Say how a stage of this kind hands its pairs to a shuffle, and why if the partitions are fixed."""
    partitions = cast(TaskCount, node.partitions)
    first = f"keep the first {node.first:,}, and " if node.first and kind != "partition" else ""
    if node.is_sampled and kind != "partition":
        return f"{first}store the pairs, to sample them for Sorted()"
    text = f"{first}shuffle"
    if node.folded or node.combiner:
        text = f"combine with {_code(node.folded or node.combiner)}, and shuffle"
    if partitions.reason:
        text += f" into {count_of(partitions.most, 'partition')}, since {partitions.reason}"
    return text


def _code(code: object) -> str:
    """Name a mapper, reducer or program, with the line that it begins at."""
    if isinstance(code, BuiltIn):
        return repr(code)
    name = type(code).__name__
    for method in WORKING_METHODS:
        function = getattr(code, method, None)
        if isinstance(code, Code) and method in vars(code):  # The user gave a function.
            name = getattr(function, "__name__", type(function).__name__)
        begins = getattr(function, "__code__", None)
        if begins and not str(getattr(function, "__module__", "")).startswith("mapreduce."):
            return f"{name} ({shortened(begins.co_filename)}:{begins.co_firstlineno})"
    return name
