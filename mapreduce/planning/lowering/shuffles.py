"""The stages of a shuffle, and the head of the reduce tasks that read it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

from framework.plan import Read, Sizing, Task
from mapreduce.planning.lowering.stages import Stages
from mapreduce.planning.lowering.tasks import Head, Tail, first_numbers, names_of
from mapreduce.planning.nodes import NodeId, Reduce, Shuffle
from mapreduce.planning.task_counts import ONE_TASK, TaskCount
from mapreduce.reducers import built_in
from mapreduce.tasks.reduce_task import ReduceTask
from mapreduce.tasks.sinks.blocks import Hashing, Shuffling
from mapreduce.tasks.sinks.fused import Fused
from mapreduce.tasks.sinks.ordered import Ordered, RandomRanges
from mapreduce.tasks.sinks.sink import Sink


class Shuffled(NamedTuple):
    """What reduce tasks need to know of a shuffle that has been lowered."""

    stages: tuple[str, ...]
    buckets: int | None  # how many each map task wrote, or None if it wrote a block for each partition
    partitions: TaskCount


def lower_shuffle(lowering: Stages, number: NodeId, node: Shuffle) -> Shuffled:
    """Add the stages that divide the node's pairs among partitions."""
    partitions = cast(TaskCount, node.partitions)
    side_files = lowering.side_files(node.step)
    shuffling = partial(
        Shuffling,
        budget_bytes=node.step.budget_bytes,
        combiner=node.combiner,
        side_files=side_files,
        folded=node.folded,
    )
    if node.is_sampled:
        return _into_ranges(lowering, number, node, shuffling)
    partitioner = (
        RandomRanges(partitions.most) if node.has_random_keys else Hashing(partitions.most, node.name_of)
    )
    sink = _in_its_order(node, shuffling(partitioner))
    stages = names_of(lowering.into(node.source, Tail(sink, number, codes=(node.combiner,))))
    return Shuffled(stages, partitions.most, partitions.following(stages))


def _in_its_order(node: Shuffle, sink: Sink) -> Sink:
    return Ordered(sink, node.is_reversed, node.first) if node.is_reversed or node.first else sink


def _into_ranges(
    lowering: Stages, number: NodeId, node: Shuffle, shuffling: Callable[..., Shuffling]
) -> Shuffled:
    """Add the stages of a `Sorted()` shuffle, which gives each partition a range of the keys.

    They hold the pairs, sample them, choose the bounds, and only then partition them.
    """
    from mapreduce.tasks.sinks import sampling

    step, partitions = node.step, cast(TaskCount, node.partitions)
    held = lowering.into(node.source, Tail(_in_its_order(node, sampling.Hold(node.folded)), number))
    # Each sampler gets a block of its own from `Number`, so that none has to read what is for the others.
    first_blocks = first_numbers({added.name: added.count for added in held}, sampling.PARTITIONS + 1)
    add = partial(lowering.add, step, role="minor")
    numbering = sampling.Number(first_blocks, Sizing(names_of(held), partitions.counts))
    numbered = add("number", numbering, ONE_TASK, reads=names_of(held)).name
    samples = []
    for added in held:
        sample = sampling.Sample(added.name, numbered, first_blocks[added.name])
        samples.append(add("sample", sample, added.count, reads=[Read(added.name, aligned=True), numbered]))
    bound = sampling.Bound(names_of(samples), numbered, node.sort_key, step.budget_bytes)
    bounded = add("bound", bound, ONE_TASK, reads=[*names_of(samples), numbered]).name
    sink = shuffling(sampling.Ranging(bounded, node.sort_key))
    tail = Tail(sink, number, reads=(bounded, *sink.side_files.stages()), codes=(node.combiner,))
    stages = names_of([lowering.copy(number, added, tail, kind="partition") for added in held])
    return Shuffled(stages, None, partitions.following(names_of(held)))


def reduce_head(lowering: Stages, number: NodeId, shuffled: Shuffled) -> Head:
    """Return what begins the tasks of a `Reduce`."""
    node = cast(Reduce, lowering.graph[number])
    shuffle = cast(Shuffle, lowering.graph[node.source])
    side_files = lowering.side_files(node.step)

    def body(sink: Sink) -> ReduceTask:
        budget_bytes = node.step.budget_bytes
        if _ends_in_a_shuffle(sink):  # That shuffle's combiner and buffers need the other half.
            budget_bytes //= 2
        return ReduceTask(
            node.reducer,
            shuffled.stages,
            shuffled.buckets,
            sink,
            budget_bytes,
            side_files,
            node.step.allowance,
            name_of=shuffle.name_of,
            sort_key=shuffle.sort_key,
            sort_values=node.sort_values,
            folded=shuffle.folded,
        )

    tasks = [Task(label=f"partition {partition}") for partition in range(shuffled.partitions.most)]
    runs_no_code = built_in(node.reducer) or node.only_sorts
    codes = () if runs_no_code else (node.reducer,)
    return Head(
        "reduce", number, body, shuffled.partitions, tasks, (*shuffled.stages, *side_files.stages()), codes
    )


def _ends_in_a_shuffle(sink: Sink) -> bool:
    while isinstance(sink, Fused | Ordered):
        sink = sink.sink
    return isinstance(sink, Shuffling)
