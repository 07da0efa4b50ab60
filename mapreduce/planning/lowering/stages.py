"""Adds single stages to the plan, each with the options of the steps that it runs.

A stage is made of a head, which makes pairs, and a tail: any fused maps, and then the sink that takes the
pairs. A `number` here is a node's id. A step's sides are the earlier steps that it reads as side inputs.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import cast

from msgspec.structs import replace

from framework.plan import Demand, Read, Role, Task
from mapreduce.config import Mapper, TableMapper
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.calls import maps_async, with_calls
from mapreduce.planning.demands import stage_demand
from mapreduce.planning.lowering.tasks import Added, Folders, Head, Lowered, Tail, names_of
from mapreduce.planning.nodes import Graph, Map, NodeId, Reduce, Scan, StepSettings
from mapreduce.planning.task_counts import ONE_TASK, TaskCount
from mapreduce.storage.output import Output
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.copy_tasks import Copy, Gather
from mapreduce.tasks.joins.probes import Probe
from mapreduce.tasks.joins.tables import IndexedSide
from mapreduce.tasks.operators.base import MapSettings
from mapreduce.tasks.operators.mapping import MapperSpec
from mapreduce.tasks.shipped import StageBody
from mapreduce.tasks.sinks.blocks import Shuffling
from mapreduce.tasks.sinks.fused import FirstOfFused, Fused
from mapreduce.tasks.sinks.materializing import Materializing
from mapreduce.tasks.sinks.sink import Sink
from mapreduce.tasks.wrappers.base import FUSED_NAMES
from mapreduce.tasks.wrappers.composed import Composed


class Stages(ABC):
    """The stages of one graph so far, and the ways to add one more."""

    def __init__(self, graph: Graph, builder: PlanBuilder, folders: Folders) -> None:
        self.graph, self.builder, self.outputs, self.folders = graph, builder, folders.outputs, folders
        # By a step's number, these are the stages that may run its code.
        self.stages_of = defaultdict[int, list[str]](list)
        self.stored: dict[NodeId, list[Added]] = {}  # the stages that hold each node's pairs, in order
        self.lowered: list[Lowered] = []
        self.indexed: dict[NodeId, IndexedSide] = {}
        self.asked: dict[tuple[int, NodeId], IndexedSide] = {}  # by step, for the joins with a `Match`
        # A stage's name seeds its random numbers, so it must not depend on what else is fused.
        self._names = {number: builder.reserve("map") for number, _ in graph.each(Map)}
        self._names |= {number: builder.reserve("reduce") for number, _ in graph.each(Reduce)}
        self._side_files: dict[StepSettings, SideFiles] = {}
        self._sources = defaultdict[StepSettings, set[NodeId]](set)  # the nodes that each step reads
        for node in graph.nodes:
            self._sources[node.step].update(node.sources)

    @abstractmethod
    def into(self, number: NodeId, tail: Tail) -> list[Added]:
        """Add the stages that give a node's pairs to a tail, and return those that end in its sink."""

    def stage(self, head: Head, tail: Tail, name: str | None = None) -> Added:
        """Add one stage, whose tasks run a head and all of a tail."""
        nodes = (head.node, *tail.maps)
        steps = [self.graph[number].step for number in nodes]
        mappers = [cast(Map, self.graph[number]).mapper for number in tail.maps]
        sides = [stage for step in steps[1:] for stage in self.side_files(step).stages()]
        body = head.body(self._sink_of(tail, steps[0]))
        if tail.maps:
            body = FirstOfFused(body, steps[0].name)
        # The stage has the last step's options. Steps whose needs or limits would clash are never fused.
        joint = replace(
            steps[-1],
            name=FUSED_NAMES.join(_names_of(steps)),
            speculate=all(step.speculate for step in steps),
        )
        if head.kind == "map" and (calls := steps[0].calls):
            joint = replace(joint, demand=with_calls(joint.demand, calls), speculate=False)
        added = self.add(
            joint,
            head.kind,
            body,
            head.count,
            head.tasks,
            reads=dict.fromkeys([*head.reads, *sides, *tail.reads]),
            demand=stage_demand(
                joint.demand, f"{head.kind} {nodes[-1]}", [*head.codes, *mappers, *tail.codes]
            ),
            output=self.outputs.get(tail.node),
            name=name or self._names.pop(head.node, None),
            nodes=(*nodes, tail.node),
        )
        for step in dict.fromkeys(steps if head.codes else steps[1:]):
            self.stages_of[step.number].append(added.name)
        return added

    def add(
        self,
        step: StepSettings,
        kind: str,
        body: StageBody,
        count: TaskCount,
        tasks: Sequence[Task] | None = None,
        *,
        reads: Iterable[str | Read],
        demand: Demand | None = None,
        role: Role = "major",
        output: Output | None = None,
        name: str | None = None,
        nodes: tuple[NodeId, ...] = (),
    ) -> Added:
        """Add a stage with the options of a step. `nodes` are those that it runs, for `explain`."""
        stage = self.builder.add(
            kind,
            body,
            count.most if tasks is None else tasks[: count.most],
            reads,
            name=name,
            step=step.name,
            sizing=count.sizing,
            timeout_s=step.timeout_s,
            speculate=step.speculate,
            demand=demand or stage_demand(step.demand, kind),
            role=role,
            output=output,
            is_cached=step.is_cached,
        )
        self.lowered.append(Lowered(kind, step.name, count, nodes))
        return Added(stage, count)

    def add_minor(
        self,
        kind: str,
        body: StageBody,
        tasks: Sequence[Task] = (Task(),),
        *,
        reads: Iterable[str] = (),
        step: str = "",
        is_cached: bool = False,
    ) -> str:
        """Add a minor stage that has no step's timeout or demand, and return its name."""
        self.lowered.append(Lowered(kind, step, TaskCount.fixed(len(tasks))))
        return self.builder.add(kind, body, tasks, reads, step=step, role="minor", is_cached=is_cached)

    def copy(self, number: NodeId, stored: Added, tail: Tail, kind: str = "write") -> Added:
        """Add a stage that only passes what one stage has stored for this node on to a sink."""
        body = partial(
            Copy,
            stored.name,
            budget_bytes=self.graph[number].step.budget_bytes,
            is_named=self.graph.has_names(number),
        )
        tasks = (Task(),) * stored.count.most
        reads = (Read(stored.name, aligned=True),)
        return self.stage(Head(kind, number, body, stored.count, tasks, reads), tail)

    def side_files(self, step: StepSettings) -> SideFiles:
        """Return a step's side files, with the stages that hold its side inputs."""
        if step not in self._side_files:
            stages = {name: self._side_stages(side, step) for name, side in step.sides.items()}
            self._side_files[step] = SideFiles(step.files.files, stages)
        return self._side_files[step]

    def _sink_of(self, tail: Tail, first: StepSettings) -> Sink:
        """Return the tail's sink behind its maps, given the step that comes before those."""
        sink = tail.sink
        if tail.maps and isinstance(sink, Shuffling):
            sink = dataclasses.replace(sink, is_fused=True)
        names = [first.name, *(self.graph[number].step.name for number in tail.maps)]
        for place, number in reversed(list(enumerate(tail.maps))):
            kind = Fused
            if cast(Map, self.graph[number]).is_helped:
                from mapreduce.tasks.overlap.sink import Overlapped

                kind = Overlapped
            sink = kind(self._mapping(number, is_fused=True), sink, names[place + 1], names[place])
        return sink

    def _mapping(self, number: NodeId, *, is_fused: bool) -> MapperSpec:
        """Return what a task needs in order to run the mapper of a `Map` node."""
        node = cast(Map, self.graph[number])
        settings = MapSettings(
            node.step.budget_bytes,
            self.side_files(node.step),
            node.step.allowance,
            phase="map_table" if isinstance(node.mapper, TableMapper) else "map",
            origins_label=node.step.origins if node.notes_origins else None,
            column_origins=node.column_origins,
            is_dataset=node.step.is_dataset,
            fields=node.fields,
            is_fused=is_fused,
            lends_values=node.lends_values,
            may_be_cut=node.may_be_cut,
            calls=node.step.calls,
            is_async=maps_async(node.mapper),
            memo=self.folders.memos.get(number),
        )
        return MapperSpec(
            self._with_sides(node.mapper, node.step), f"map {number}", settings, self.limit_for(number)
        )

    def limit_for(self, reader: NodeId) -> int | None:
        """Return how many records a node is to take if that is not all, as in a trial."""
        source = self.graph[self.graph[reader].source]
        return source.input.limit if isinstance(source, Scan) else None

    def _side_stages(self, side: NodeId, step: StepSettings) -> tuple[str, ...]:
        """Return the stages from which a step reads a side input. If it also maps that, add a copy of it."""
        if side in self.indexed:
            return self._indexed_side(side, step).all_stages()
        stages = names_of(self.stored[side])
        if side not in self._sources[step]:
            return stages
        # A task reads a stage in one way only, and here it needs both its own share and the whole.
        whole = Gather(stages, Materializing(), step.budget_bytes)
        return (self.add(step, "copy", whole, ONE_TASK, reads=stages, role="minor").name,)

    def _with_sides(self, mapper: Mapper, step: StepSettings) -> Mapper:
        """Return a mapper in which any join knows where its sides are."""
        if isinstance(mapper, Composed):
            return Composed(mapper.label, [self._with_sides(part, step) for part in mapper.parts])
        if not isinstance(mapper, Probe):
            return mapper
        sides = {name: self._indexed_side(side, step) for name, side in step.sides.items()}
        return mapper.with_sides(sides, step.number)

    def _indexed_side(self, side: NodeId, step: StepSettings) -> IndexedSide:
        return self.asked.get((step.number, side), self.indexed[side])


def _names_of(steps: list[StepSettings]) -> list[str]:
    """Return the names of a stage's steps. One operation on a dataset may be several steps in a row."""
    if not steps[-1].is_dataset:
        return [step.name for step in steps]
    return [name for name, _ in groupby(name for step in steps for name in step.name.split(FUSED_NAMES))]
