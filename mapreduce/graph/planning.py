"""On the client: a graph job's first stages, and the bodies of those that its barriers will add."""

from framework.plan import Read, Task
from mapreduce.config import Items
from mapreduce.core.pickling import dumps
from mapreduce.graph.checkpoints import Restore, Save
from mapreduce.graph.config import GraphJob
from mapreduce.graph.finalise import Finalise, WriteVertices
from mapreduce.graph.layout import GraphSettings
from mapreduce.graph.loading import Build, LinkEdges, Parse, Parsing
from mapreduce.graph.loop import Barrier, Checkpoint, Position, Stages
from mapreduce.graph.superstep import Superstep
from mapreduce.planning.builder import PlanBuilder, StageBody
from mapreduce.planning.demands import StepDemands
from mapreduce.planning.inputs import divide_files, divide_items, input_names
from mapreduce.planning.outputs import writer_of
from mapreduce.planning.splits import default_partitions
from mapreduce.storage.manifest import Origin
from mapreduce.tasks.bodies import Hashing, MapTask
from mapreduce.tasks.commit import CommitParts
from mapreduce.tasks.parts import Parts
from mapreduce.tasks.sinks import Shuffle
from mapreduce.tasks.skipping import Allowance


def plan_graph(job: GraphJob, builder: PlanBuilder) -> None:
    config, mapper = job.checked(), Parsing(job.program)
    writer = writer_of(config)
    (source,) = config.mappers()
    divided = (divide_items if isinstance(source, Items) else divide_files)(config, source, mapper, builder)
    origin = Origin(", ".join(input_names(source)), type(job.program).__name__)
    builder.name = f"{origin.code} on {origin.input}"[:200]
    builder.preload += ["mapreduce.graph.loop", "mapreduce.graph.finalise"]

    partitions = job.partitions or default_partitions(divided.input_bytes)
    budget_bytes, side_files = builder.budget_bytes(job.memory), builder.side_files(config.files)
    settings = GraphSettings(job.program, partitions, budget_bytes, side_files)
    output = builder.open_output(job.output_folder, origin, job.overwrite)
    allowance = Allowance(job.skip_bad_records, 1)

    demands = StepDemands(config, "graph", builder.engine)
    with_program, plain = demands.of("program", job.program), demands.of("plain")
    timeout_s = job.task_timeout and float(job.task_timeout)
    stages = Stages(partitions, timeout_s, job.speculate, with_program, plain)
    barrier = Barrier(settings, stages, job.max_supersteps, job.checkpoint_every)
    later: dict[str, StageBody] = {
        "barrier": barrier,
        "superstep": Superstep(settings),
        "save": Save(output, partitions),
        "checkpoint": Checkpoint(stages),
        "restore": Restore(output),
        "write": WriteVertices(settings, Parts(output, writer)),
        "commit": Finalise(CommitParts(output, ("write",), (allowance,))),
    }
    stages.bodies.update({name: builder.ship(body) for name, body in later.items()})

    def add(name: str, body: StageBody, tasks: list[Task], *reads: str | Read) -> str:
        demand = stages.demand_of(name)
        return builder.add(
            name, body, tasks, reads, timeout_s=timeout_s, speculate=job.speculate, demand=demand
        )

    shuffle = Shuffle(Hashing(partitions), budget_bytes)
    parse = MapTask(mapper, divided.feed, shuffle, budget_bytes, side_files, allowance, "parse")
    each = [Task(label=f"partition {number}") for number in range(partitions)]
    parsed = add("parse", Parse(settings, parse), divided.tasks, *divided.reads)
    built = add("build", Build(settings, parsed), each, parsed)
    linked = add("link", LinkEdges(settings, built), each, Read(built, aligned=True), built)
    add("barrier 0", barrier, [Task(dumps(Position(0, linked, linked)))], linked)
