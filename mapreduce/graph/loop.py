"""Between supersteps: one task adds up the last, and adds the stages that come next. No client takes part."""

from dataclasses import dataclass, field, replace

from framework.executor.context import TaskContext
from framework.plan import Continue, Demand, Read, Stage, Task
from mapreduce.core.pickling import dumps, loads
from mapreduce.graph.checkpoints import Saved, Saving
from mapreduce.graph.layout import TOTALS, GraphSettings
from mapreduce.graph.superstep import Inputs
from mapreduce.graph.totals import Totals
from mapreduce.sizes import count_of

# Only a checkpoint frees blocks, so one comes early when they pass both of these.
HELD_BYTES = 1 << 30
HELD_SUPERSTEPS = 4


@dataclass(frozen=True)
class Position:
    """Where the loop stands. It is in the plan, so it outlives any master."""

    done: int  # supersteps
    graph: str  # the stage that holds the edges
    previous: str  # the stage that holds the vertices, and their messages
    checkpoint_at: int = 0
    freed_bytes: int = 0
    graph_files: tuple[Saved, ...] = ()  # written with the first checkpoint only
    checkpoints: tuple[tuple[Saved, ...], ...] = ()  # the last two


@dataclass(frozen=True)
class Stages:
    """Makes stages inside a task, from bodies that the client shipped."""

    partitions: int
    timeout_s: float | None
    speculate: bool
    with_program: Demand | None
    plain: Demand | None
    bodies: dict[str, bytes] = field(default_factory=dict)

    def demand_of(self, body: str) -> Demand | None:
        return self.with_program if body in ("parse", "superstep", "write") else self.plain

    def one(self, body: str, name: str, args: object, *reads: str) -> Stage:
        return Stage(name, self.bodies[body], (Task(dumps(args)),), tuple(map(Read, reads)), self.timeout_s)

    def each(self, body: str, name: str, args: list[object], *reads: Read) -> Stage:
        tasks = tuple(Task(dumps(each), f"partition {number}") for number, each in enumerate(args))
        return Stage(
            name, self.bodies[body], tasks, reads, self.timeout_s, self.speculate, self.demand_of(body)
        )

    def alike(self, body: str, name: str, args: object, *reads: Read) -> Stage:
        return self.each(body, name, [args] * self.partitions, *reads)

    def barrier(self, at: Position) -> Stage:
        return self.one("barrier", f"barrier {at.done}", at, at.previous)


@dataclass(frozen=True)
class Barrier:
    settings: GraphSettings
    stages: Stages
    max_supersteps: int | None
    checkpoint_every: int

    def __call__(self, task: TaskContext) -> Continue:
        at: Position = loads(task.args)
        totals = Totals()
        for frame in task.frames(at.previous, TOTALS):
            totals.add(loads(frame), self.settings.program.aggregates, task)
        task.blocks.append(TOTALS, dumps(totals))
        if not (totals.awake or totals.messages) or at.done == self.max_supersteps:
            task.stats["messages"] += totals.messages
            return self._end(at, totals)
        since = at.done - at.checkpoint_at
        held_bytes = task.earlier.stats.get("block_bytes", 0) - at.freed_bytes
        if since >= self.checkpoint_every or (since >= HELD_SUPERSTEPS and held_bytes > HELD_BYTES):
            return self._save(at)
        task.stats["messages"] += totals.messages
        return self._go_on(at, totals, task.attempt.stage)

    def _go_on(self, at: Position, last: Totals, barrier: str) -> Continue:
        name = f"superstep {at.done}"
        if at.done:
            name += f" (last: {last.active:,} active, {count_of(last.messages, 'message')})"
        reads = Read(at.graph, aligned=True), Read(at.previous), Read(barrier)
        superstep = self.stages.alike(
            "superstep", name, Inputs(at.done, at.graph, at.previous, barrier), *reads
        )
        return Continue((superstep, self.stages.barrier(replace(at, done=at.done + 1, previous=name))))

    def _save(self, at: Position) -> Continue:
        stages = (at.previous,) if at.graph_files else (at.previous, at.graph)
        # The last checkpoint stays, for a master that takes over before it has heard of this one.
        obsolete = at.checkpoints[0] if len(at.checkpoints) > 1 else [None] * self.stages.partitions
        args: list[object] = [Saving(stages, file) for file in obsolete]
        save = self.stages.each("save", f"save {at.done}", args, *(Read(stage, True) for stage in stages))
        return Continue((save, self.stages.one("checkpoint", f"checkpoint {at.done}", at, save.name)))

    def _end(self, at: Position, totals: Totals) -> Continue:
        write = self.stages.alike("write", "write", at.previous, Read(at.previous, aligned=True))
        commit = self.stages.one("commit", "commit", (at.done, replace(totals, aggregates={})), write.name)
        return Continue((write, commit))


@dataclass(frozen=True)
class Checkpoint:
    """Replaces the plan with one that starts from the saved files."""

    stages: Stages

    def __call__(self, task: TaskContext) -> Continue:
        at: Position = loads(task.args)
        state_files, *rest = zip(*map(loads, task.frames(f"save {at.done}")), strict=True)
        graph_files = at.graph_files or rest[0]
        graph = self.stages.each("restore", f"restore edges {at.done}", list(graph_files))
        state = self.stages.each("restore", f"restore {at.done}", list(state_files), Read(graph.name, True))
        freed_bytes = int(task.earlier.stats.get("block_bytes", 0))
        checkpoints = (*at.checkpoints[-1:], state_files)
        at = Position(at.done, graph.name, state.name, at.done, freed_bytes, graph_files, checkpoints)
        task.stats["checkpoints"] += 1
        return Continue((graph, state, self.stages.barrier(at)), checkpoint=True)
