"""Plans a graph job on the client: its node, its first stages, and the bodies of those that barriers add.

Bodies are pickled only when the whole plan is made. So the barrier is handed over first, and is then given
the other bodies and the stages that wait for the loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from framework.plan import Read, Task
from mapreduce.config import Finished, Step
from mapreduce.graph.checkpoints import Restore, Save
from mapreduce.graph.config import GraphJob
from mapreduce.graph.layout import GraphSettings
from mapreduce.graph.loading import Build, LinkEdges, Parse, Parsing
from mapreduce.graph.loop import Barrier, Checkpoint, LoopStages, Position
from mapreduce.graph.output import WriteVertices
from mapreduce.graph.program import VertexProgram
from mapreduce.graph.superstep import Superstep
from mapreduce.planning.demands import stage_demand
from mapreduce.planning.lowering.tasks import Added, Lowered, Tail
from mapreduce.planning.lowering.walk import Lowering
from mapreduce.planning.nodes import Input, Iterate, NodeId, Scan
from mapreduce.planning.partition_counts import default_partitions, found_partitions
from mapreduce.planning.task_counts import TaskCount
from mapreduce.planning.translation import Translation
from mapreduce.tasks.map_task import MapTask
from mapreduce.tasks.operators.base import MapSettings
from mapreduce.tasks.operators.mapping import MapperSpec
from mapreduce.tasks.shipped import StageBody
from mapreduce.tasks.sinks.blocks import Hashing, Shuffling


def add_graph_job(job: GraphJob, translation: Translation) -> NodeId:
    """Add a graph job's nodes, and return the one that gives its vertices."""
    config = job.checked()
    (source,) = config.mappers()
    of_pairs = (
        source.has_keys if isinstance(source, Step) else isinstance(source, Finished) and source.has_pairs
    )
    parsing = Parsing(job.program, of_pairs=of_pairs)
    listed = translation.input_of(config, source, parsing)
    step = translation.settings(config, [listed])
    records = translation.add(Scan(step, (), listed)) if isinstance(listed, Input) else listed
    for_bytes = found_partitions if isinstance(source, Step) else default_partitions
    partitions = job.partitions or for_bytes(step.input_bytes)
    loop = Supersteps(job.program, parsing, partitions, job.max_supersteps, job.checkpoint_every)
    return translation.add(Iterate(step, (records,), loop))


@dataclass(frozen=True)
class Supersteps:
    """A graph's loop. Its length is not known, so its last barrier adds all stages that are planned later."""

    code: VertexProgram
    parsing: Parsing
    partitions: int
    max_supersteps: int | None
    checkpoint_every: int

    def lower(self, lowering: Lowering, node: NodeId, tail: Tail) -> Added:
        """Add the stages up to the first barrier, and ship the bodies of those that barriers will add."""
        assert not tail.maps, "nothing is fused to a graph job"
        builder, step = lowering.builder, lowering.graph[node].step
        builder.preload += ["mapreduce.graph.loop", "mapreduce.graph.output"]
        settings = GraphSettings(self.code, self.partitions, step.budget_bytes, lowering.side_files(step))
        stages = LoopStages(
            self.partitions,
            timeout_s=float(step.timeout_s) if step.timeout_s else None,
            speculate=step.speculate,
            with_program=stage_demand(step.demand, "program", [self.code]),
            plain=stage_demand(step.demand, "plain"),
            step=step.name,
            suffix=f" of step {step.number}" if builder.segments else "",
            sides=settings.side_files.stages(),
        )
        linked = self._load(lowering, node, settings, stages)
        output = lowering.outputs.get(tail.node)
        last = builder.reserve("write" if output else "output")
        barrier = Barrier(settings, stages, self.max_supersteps, self.checkpoint_every, last)
        first = builder.add(
            "barrier",
            barrier,
            [Task(Position(0, linked, linked).encode())],
            [linked, *stages.sides],
            name=builder.reserve(f"barrier 0{stages.suffix}"),
            step=step.name,
            role="loop",
            is_cached=step.is_cached,
        )
        barrier.rest = builder.defer(first, last, self.partitions, stages.sides)
        last_output = builder.descriptor.outputs[-1]
        ship = partial(builder.ship, step=step.name, output=output, is_cached=step.is_cached)
        stages.bodies.update(
            barrier=ship("barrier", barrier),
            superstep=ship("superstep", Superstep(settings)),
            save=ship("save", Save(last_output, self.partitions), is_checkpoint=True),
            checkpoint=ship("checkpoint", Checkpoint(stages)),
            restore=ship("restore", Restore(last_output), is_checkpoint=True),
            write=ship("write", WriteVertices(settings, tail.sink)),
        )
        count = TaskCount.fixed(self.partitions)
        lowering.lowered.append(Lowered("supersteps", step.name, count, (node, tail.node)))
        return Added(last, count)

    def _load(self, lowering: Lowering, node: NodeId, settings: GraphSettings, stages: LoopStages) -> str:
        """Add the stages that parse the input and link the edges, and return the last."""
        step = lowering.graph[node].step

        def add(
            kind: str, body: StageBody, count: TaskCount, tasks: Sequence[Task], *reads: str | Read
        ) -> str:
            return lowering.add(
                step, kind, body, count, tasks, reads=reads, demand=stages.demand_of(kind)
            ).name

        options = MapSettings(step.budget_bytes, settings.side_files, step.allowance, phase="parse")
        mapping = MapperSpec(self.parsing, "parse", options, lowering.limit_for(node))
        shuffling = Shuffling(Hashing(self.partitions), step.budget_bytes)
        parsed = []
        for fed in lowering.feeds(node, may_split=True):
            body = Parse(settings, MapTask(fed.feed, mapping, shuffling), self.parsing.of_pairs)
            parsed.append(add("parse", body, fed.count, fed.tasks, *fed.reads, *stages.sides))
        count = TaskCount.fixed(self.partitions)
        each = [Task(label=f"partition {number}") for number in range(self.partitions)]
        built = add("build", Build(settings, tuple(parsed)), count, each, *parsed)
        return add("link", LinkEdges(settings, built), count, each, Read(built, aligned=True), built)
