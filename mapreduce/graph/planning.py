"""On the client: a graph job's first stages, and the bodies of those that its barriers will add."""

from collections.abc import Callable

from framework.plan import Read, Task
from mapreduce.config import Step
from mapreduce.core.pickling import dumps
from mapreduce.graph.checkpoints import Restore, Save
from mapreduce.graph.config import GraphJob
from mapreduce.graph.layout import GraphSettings
from mapreduce.graph.loading import Build, LinkEdges, Parse, Parsing
from mapreduce.graph.loop import Barrier, Checkpoint, Position, Stages
from mapreduce.graph.output import WriteVertices
from mapreduce.graph.superstep import Superstep
from mapreduce.planning.demands import StepDemands
from mapreduce.planning.pipeline import Kept, Pipeline
from mapreduce.planning.splits import default_partitions, found_partitions
from mapreduce.tasks.bodies import Gather, Hashing, MapTask
from mapreduce.tasks.output.parts import Parts
from mapreduce.tasks.shipped import StageBody
from mapreduce.tasks.sinks.blocks import InOrder, Shuffle, Sink


class PlannedGraph:
    """The loop's length is not known, so its last barrier adds all the stages that are planned after it."""

    def __init__(self, job: GraphJob, pipeline: Pipeline) -> None:
        self._job, self._builder = job, pipeline.builder
        config, builder = job.checked(), pipeline.builder
        builder.preload += ["mapreduce.graph.loop", "mapreduce.graph.output"]
        (source,) = config.mappers()
        self._mapper = Parsing(job.program, of_pairs=isinstance(source, Step))
        self._inputs = pipeline.divide(config, source, self._mapper)
        self._input_bytes, self._allowance = pipeline.input_bytes(self._inputs), pipeline.allowance(config)
        by_size = found_partitions if isinstance(source, Step) else default_partitions
        partitions, side_files = job.partitions or by_size(self._input_bytes), pipeline.side_files(config)
        self._settings = GraphSettings(job.program, partitions, builder.budget_bytes(job.memory), side_files)
        demands = StepDemands(config, f"step {self._allowance.step}", builder.engine)
        self._demands = demands.of("program", job.program), demands.of("plain")
        self._kept: str | None = None

    def keep(self) -> list[Kept]:
        self._kept = self._loop("output", InOrder())
        return [Kept(self._kept, self._settings.partitions, self._input_bytes)]

    def write(self, parts: Callable[[int], Parts]) -> list[str]:
        if not self._kept:
            return [self._loop("write", parts(0))]
        body = Gather((self._kept,), parts(0), self._settings.budget_bytes, aligned=True)
        return [self._builder.add("write", body, self._settings.partitions, [Read(self._kept, aligned=True)])]

    def _loop(self, last: str, sink: Sink) -> str:
        """Returns the name of the stage that gives the vertices to the sink."""
        job, builder, settings = self._job, self._builder, self._settings
        timeout_s, sides = job.task_timeout and float(job.task_timeout), settings.side_files.stages()
        suffix = f" of step {self._allowance.step}" if builder.segments else ""
        stages = Stages(
            settings.partitions, timeout_s, job.speculate, *self._demands, builder.step, suffix, sides
        )
        linked = self._load(stages)
        barrier = Barrier(settings, stages, job.max_supersteps, job.checkpoint_every, builder.reserve(last))
        start = Task(dumps(Position(0, linked, linked)))
        first = builder.add(f"barrier 0{suffix}", barrier, [start], [linked, *sides], role="loop")
        barrier.rest = builder.defer(first, barrier.last, settings.partitions, sides)
        outputs = builder.descriptor.outputs  # It may be filled only later.
        stages.bodies.update(
            barrier=builder.ship("barrier", barrier),
            superstep=builder.ship("superstep", Superstep(settings)),
            save=builder.ship("save", Save(outputs, settings.partitions), is_checkpoint=True),
            checkpoint=builder.ship("checkpoint", Checkpoint(stages)),
            restore=builder.ship("restore", Restore(outputs), is_checkpoint=True),
            write=builder.ship("write", WriteVertices(settings, sink)),
        )
        return barrier.last

    def _load(self, stages: Stages) -> str:
        def add(name: str, body: StageBody, tasks: list[Task], *reads: str | Read) -> str:
            job, demand = self._job, stages.demand_of(name)
            return self._builder.add(
                name, body, tasks, reads, timeout_s=job.task_timeout, speculate=job.speculate, demand=demand
            )

        settings, parsed = self._settings, []
        shuffle = Shuffle(Hashing(settings.partitions), settings.budget_bytes)
        for divided in self._inputs:
            shared = settings.budget_bytes, settings.side_files, self._allowance
            body = Parse(settings, MapTask(self._mapper, divided.feed, shuffle, *shared, "parse"))
            parsed.append(add("parse", body, divided.tasks, *divided.reads, *stages.sides))
        each = [Task(label=f"partition {number}") for number in range(settings.partitions)]
        built = add("build", Build(settings, tuple(parsed)), each, *parsed)
        return add("link", LinkEdges(settings, built), each, Read(built, aligned=True), built)
