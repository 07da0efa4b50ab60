"""The stages that index one side of a join, and bring the other side's tasks their matches."""

import dataclasses
from typing import cast

from framework.plan import Task
from mapreduce.planning.lowering.stages import Stages
from mapreduce.planning.lowering.tasks import Fed, Tail, first_numbers, names_of
from mapreduce.planning.nodes import Graph, Index, Map, Match, NodeId
from mapreduce.planning.task_counts import ONE_TASK, TaskCount
from mapreduce.tasks.feeds.steps import StepFeed
from mapreduce.tasks.joins.indexing import Indexing, TakeCensus
from mapreduce.tasks.joins.matching import Answer, Ask
from mapreduce.tasks.joins.probes import Joining, SameShared
from mapreduce.tasks.joins.tables import Askers, IndexedSide
from mapreduce.tasks.wrappers.composed import parts_of


def lower_index(lowering: Stages, number: NodeId, node: Index) -> IndexedSide:
    """Add the stages that store a side by key, and the one that takes its census."""
    budget_bytes = node.step.budget_bytes
    stages = names_of(lowering.into(node.source, Tail(Indexing(node.buckets, budget_bytes), number)))
    body = TakeCensus(stages, node.buckets)
    census = lowering.add(node.step, "census", body, ONE_TASK, reads=stages, role="minor")
    return IndexedSide(stages, node.buckets, census.name, budget_bytes)


def lower_match(lowering: Stages, node: Match, feeds: list[Fed]) -> IndexedSide:
    """Add the stages that ask for the matches of each task of these feeds, and the one that answers."""
    by_stage = {cast(StepFeed, fed.feed).stage: fed for fed in feeds}
    firsts = first_numbers({stage: fed.count for stage, fed in by_stage.items()})
    tasks = max(1, sum(fed.count.most for fed in feeds))
    askers = Askers(firsts, tasks, lowering.builder.reserve("match"), node.least_bytes)
    right = dataclasses.replace(lowering.indexed[node.index], askers=askers)
    asks = names_of(
        lowering.add(
            node.step,
            "ask",
            Ask(stage, askers, right),
            fed.count,
            reads=(*fed.reads, right.census_stage),
            role="minor",
        )
        for stage, fed in by_stage.items()
    )
    count = TaskCount.fixed(right.buckets)
    if node.least_bytes:
        count = TaskCount(((0, 0), (node.least_bytes, right.buckets)), by=right.stages)
    buckets = [Task(label=f"bucket {bucket}") for bucket in range(right.buckets)]
    lowering.add(
        node.step,
        "match",
        Answer(asks, askers, right),
        count,
        buckets,
        reads=(*asks, *right.stages),
        name=askers.answers,
    )
    return right


def checks_of(graph: Graph) -> list[SameShared]:
    """Return what the commit must check of the job's joins."""
    return [
        SameShared(node.step.number, part.label)
        for _, node in graph.each(Map)
        for part in parts_of(node.mapper)
        if isinstance(part, Joining)
    ]
