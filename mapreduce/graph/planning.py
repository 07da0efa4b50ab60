"""On the client: a graph job's first stages, and the bodies of those that its barriers will add."""

import os

from framework.plan import Read, Task
from mapreduce.config import Items
from mapreduce.errors import JobFailed
from mapreduce.files.output import Origin
from mapreduce.formats.pickles import Frames
from mapreduce.formats.text import Text
from mapreduce.graph.checkpoints import Restore, Save
from mapreduce.graph.config import GraphJob
from mapreduce.graph.ending import Conclude, Write
from mapreduce.graph.layout import Settings
from mapreduce.graph.loading import Build, Link, Parsing
from mapreduce.graph.loop import Barrier, Checkpoint, Position, Stages
from mapreduce.graph.superstep import Superstep
from mapreduce.planning.draft import Body, Draft
from mapreduce.planning.inputs import divide_files, divide_items
from mapreduce.planning.splits import default_partitions
from mapreduce.shuffle.frames import dumps
from mapreduce.tasks.bodies import Hashing, MapTask
from mapreduce.tasks.commit import CommitParts
from mapreduce.tasks.parts import Parts
from mapreduce.tasks.sinks import Shuffle
from mapreduce.tasks.skipping import Allowance


def plan_graph(job: GraphJob, draft: Draft) -> None:
    config, mapper = job.checked(), Parsing(job.program)
    if job.output_folder is None and job.writer:
        raise JobFailed("writer= needs an output folder. Without one, iterate over the result for the pairs.")
    (source,) = config.mappers()
    if isinstance(source, Items):
        divided, names = divide_items(config, source, mapper, draft), ["Items"]
    else:
        divided = divide_files(config, source, mapper, draft)
        names = [os.fspath(path) for path in (source if isinstance(source, tuple) else [source])]
    origin = Origin(", ".join(names), type(job.program).__name__)
    draft.name = f"{origin.code} on {origin.input}"[:200]
    draft.preload += ["mapreduce.graph.loop", "mapreduce.graph.ending"]

    partitions = job.partitions or default_partitions(divided.input_bytes)
    budget_bytes, side_files = draft.budget_bytes(job.memory), draft.side_files(config.files)
    settings = Settings(job.program, partitions, budget_bytes, side_files)
    output = draft.open_output(job.output_folder, origin, job.overwrite)
    writer = Frames() if job.output_folder is None else job.writer or Text()
    allowance = Allowance(job.skip_bad_records, 1)

    stages = Stages(partitions, job.task_timeout and float(job.task_timeout), job.speculate)
    barrier = Barrier(settings, stages, job.max_supersteps, job.checkpoint_every)
    later: dict[str, Body] = {
        "barrier": barrier,
        "superstep": Superstep(settings),
        "save": Save(output, partitions),
        "checkpoint": Checkpoint(stages),
        "restore": Restore(output),
        "write": Write(settings, Parts(output, writer)),
        "commit": Conclude(CommitParts(output, ("write",), (allowance,))),
    }
    stages.bodies.update({name: draft.ship(body) for name, body in later.items()})

    def add(name: str, body: Body, tasks: list[Task], *reads: str | Read) -> str:
        return draft.add(name, body, tasks, reads, timeout_s=job.task_timeout, speculate=job.speculate)

    shuffle = Shuffle(Hashing(partitions), budget_bytes)
    parse = MapTask(mapper, divided.feed, shuffle, budget_bytes, side_files, allowance, "parse")
    each = [Task(label=f"partition {number}") for number in range(partitions)]
    parsed = add("parse", parse, divided.tasks, *divided.reads)
    built = add("build", Build(settings, parsed), each, parsed)
    linked = add("link", Link(settings, built), each, Read(built, aligned=True), built)
    add("barrier 0", barrier, [Task(dumps(Position(0, linked, linked)))], linked)
