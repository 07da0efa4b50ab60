"""The stages that write one output's parts."""

from functools import partial

from framework.plan import Task
from mapreduce.formats.files import Files
from mapreduce.planning.lowering.stages import Stages
from mapreduce.planning.lowering.tasks import Added, Head, Tail, names_of
from mapreduce.planning.nodes import Graph, Input, Materialize, NodeId, Scan, Write
from mapreduce.planning.outputs import is_cut
from mapreduce.planning.splits import TASKS_PER_SLOT
from mapreduce.planning.task_counts import ONE_TASK, TaskCount
from mapreduce.storage.output import Output
from mapreduce.tasks.copy_tasks import Gather
from mapreduce.tasks.output.commit import Destination
from mapreduce.tasks.output.joining import Joining
from mapreduce.tasks.output.parts import Parts
from mapreduce.tasks.sinks.materializing import Materializing


def lower_write(lowering: Stages, number: NodeId, node: Write) -> Destination:
    """Add the stages that write a `Write` node's parts, and return what the commit needs to know of them."""
    output = lowering.outputs[number]
    parts = Parts(output, node.writer, node.step.origins, node.copying)
    if isinstance(node.writer, Files):
        from mapreduce.tasks.output.files import FileForEach

        sink = FileForEach(output, node.writer)
        return Destination(output, names_of(lowering.into(node.source, Tail(sink, number))))
    if is_cut(node.writer):
        return Destination(output, (_cut(lowering, number, node, parts),), is_cut=True)
    if node.writer.like_input:
        stages = _like_input(lowering, number, node, parts)
    elif node.gathers:
        stages = [_gathered(lowering, number, node, node.gathers, parts)]
    else:
        stages = lowering.into(node.source, Tail(parts, number))
    joining = None
    # The commit may join small parts, unless a partitioner or the input files have named them.
    if not lowering.graph.has_names(node.source):
        joining = Joining(parts, node.step.budget_bytes, node.config.sort_key)
    return Destination(output, names_of(stages), node.writer._hides_manifest, joining)


def lower_bad_records(lowering: Stages, output: Output, steps: tuple[int, ...]) -> Destination:
    """Add the stage that writes some steps' bad records to their folder."""
    from mapreduce.tasks.output.bad_records import WriteBadRecords

    stages = tuple(dict.fromkeys(stage for step in steps for stage in lowering.stages_of[step]))
    body = WriteBadRecords(stages, steps, output)
    written = lowering.builder.add("bad records", body, reads=stages, role="minor", output=output)
    return Destination(output, (written,))


def _cut(lowering: Stages, number: NodeId, node: Write, parts: Parts) -> str:
    """Add the stages that store the pairs and deal the parts out, and return the one that writes those."""
    from mapreduce.tasks.output.cutting import DealParts, StoringRuns, WriteShares

    step, writers = node.step, TASKS_PER_SLOT * lowering.builder.reuse.slots
    stored = names_of(lowering.into(node.source, Tail(StoringRuns(parts), number)))
    deal = DealParts(stored, parts, writers, step.budget_bytes)
    dealt = lowering.add(step, "cut", deal, ONE_TASK, reads=stored, role="minor").name
    write = WriteShares(dealt, parts, step.budget_bytes)
    count = TaskCount.fixed(writers)
    return lowering.add(step, "write", write, count, reads=[*stored, dealt], output=parts.output).name


def _gathered(lowering: Stages, number: NodeId, node: Write, partitions: TaskCount, parts: Parts) -> Added:
    """Add the stages that store the pairs, and the one that gathers them into so many parts."""
    if isinstance(lowering.graph[node.source], Materialize):
        stored = lowering.stored[node.source]
    else:
        stored = lowering.into(node.source, Tail(Materializing(), number))
    stages = names_of(stored)
    is_given = bool(node.config.partitions)
    body = partial(Gather, stages, budget_bytes=node.step.budget_bytes, writes_empty=is_given)
    count = partitions.following(stages)
    return lowering.stage(
        Head("write", number, body, count, (Task(),) * count.most, stages), Tail(parts, number)
    )


def _like_input(lowering: Stages, number: NodeId, node: Write, parts: Parts) -> list[Added]:
    """Write a part for each input file. The pieces of a divided file are joined by a stage of their own."""
    from mapreduce.planning.like_input import pieces_to_join, sinks_like_input
    from mapreduce.tasks.output.like_input import JoinPieces

    graph = lowering.graph
    maps = graph.maps_of(node.source)
    sinks = sinks_like_input([_input_of(graph, each) for each in maps], parts)
    stages: list[Added] = []
    for place, sink in enumerate(sinks):
        if isinstance(graph[node.source], Materialize):
            stages.append(lowering.copy(node.source, lowering.stored[node.source][place], Tail(sink, number)))
        else:
            stages += lowering.into(maps[place], Tail(sink, number))
    joins = []
    for added, sink in zip(stages, sinks, strict=True):
        if tasks := pieces_to_join(sink):
            body = JoinPieces(added.name, sink, node.step.budget_bytes)
            count = TaskCount.fixed(len(tasks))
            joins.append(
                lowering.add(node.step, "write", body, count, tasks, reads=[added.name], output=parts.output)
            )
    return stages + joins


def _input_of(graph: Graph, number: NodeId) -> Input:
    """Return the input from which a map's pairs have come, by way of any steps that keep its files apart."""
    while not isinstance(node := graph[number], Scan):
        number = node.source
    return node.input
