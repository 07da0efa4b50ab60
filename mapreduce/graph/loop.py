"""Steers a graph job's loop, with no client taking part.

After each superstep one task, the barrier, adds up its totals and adds the stages that come next.

Now and then it adds a checkpoint first: tasks save the graph's blocks to files, and the plan is replaced by
one that restores them, so that all earlier blocks can be freed. Carried stages are those from before the loop
that are read during or after it. A checkpoint saves them too.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from framework.executor.context import TaskContext
from framework.plan import WARNING, Continue, Demand, Read, Stage, Task
from mapreduce.core.pickling import dumps, loads
from mapreduce.graph.checkpoints import Saved, Saving
from mapreduce.graph.layout import TOTALS, GraphSettings
from mapreduce.graph.output import LastSuperstep
from mapreduce.graph.superstep import Inputs
from mapreduce.graph.totals import Totals
from mapreduce.planning.segments import Segment
from mapreduce.sizes import count_of
from mapreduce.tasks.arguments import Arguments

# Blocks are held until the next checkpoint, in case a loss calls for them again. The checkpoint comes early
# once they pass both this size and this number of supersteps.
HELD_BYTES = 1 << 30
HELD_SUPERSTEPS = 4
_WITH_PROGRAM = ("parse", "superstep", "write")  # the kinds of stage that run the user's program


@dataclass(frozen=True)
class Position(Arguments):
    """Where the loop stands. It is in the plan, so it outlives any master."""

    done: int  # how many supersteps have run
    graph: str  # the stage that holds the edges
    previous: str  # the stage that holds the vertices, and their messages
    checkpoint_at: int = 0  # what `done` was at the last checkpoint
    freed_bytes: int = 0  # the size of all the blocks that were written up to the last checkpoint
    graph_files: tuple[Saved, ...] = ()  # written with the first checkpoint only
    checkpoints: tuple[tuple[Saved, ...], ...] = ()  # the files of the last two checkpoints
    # The files of each carried stage. They too are written with the first checkpoint only.
    carried_files: dict[str, tuple[Saved, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Saves(Arguments):
    """The stages that have written a checkpoint's files."""

    at: Position
    of_graph: str  # the stage that has saved the vertices and messages, and the first time the edges too
    of_carried: dict[str, str]  # by the stage whose blocks each has saved


@dataclass(frozen=True)
class LoopStages:
    """Makes stages inside a task, from bodies that the client shipped."""

    partitions: int
    timeout_s: float | None
    speculate: bool
    with_program: Demand | None  # the demand of the stages that run the user's program
    plain: Demand | None  # the demand of the other stages
    step: str
    suffix: str  # It keeps these stages' names apart from those of the job's earlier graphs.
    sides: tuple[str, ...]  # the stages that hold the side inputs
    bodies: dict[str, bytes] = field(default_factory=dict)  # the pickled body of each kind of stage

    def demand_of(self, body: str) -> Demand | None:
        return self.with_program if body in _WITH_PROGRAM else self.plain

    def one(
        self, body: str, name: str, args: Arguments, *reads: str, later_reads: tuple[str, ...] = ()
    ) -> Stage:
        """Return a stage of one task that steers the loop."""
        tasks, inputs = (Task(args.encode()),), tuple(map(Read, reads))
        return Stage(
            name,
            self.bodies[body],
            tasks,
            inputs,
            self.timeout_s,
            step=self.step,
            role="loop",
            kind=body,
            later_reads=later_reads,
        )

    def each(self, body: str, name: str, args: Iterable[Arguments], *reads: Read) -> Stage:
        """Return a stage with a task for each of these arguments."""
        tasks = tuple(Task(each.encode(), f"partition {number}") for number, each in enumerate(args))
        if body in _WITH_PROGRAM:
            reads += tuple(map(Read, self.sides))
        return Stage(
            name,
            self.bodies[body],
            tasks,
            reads,
            self.timeout_s,
            self.speculate,
            self.demand_of(body),
            self.step,
            role="minor" if body in ("save", "restore") else "major",
            kind=body,
        )

    def name(self, kind: str, at: Position) -> str:
        return f"{kind} {at.done}{self.suffix}"

    def alike(self, body: str, name: str, args: Arguments, *reads: Read) -> Stage:
        """Return a stage with a task for each partition, all with the same arguments."""
        return self.each(body, name, [args] * self.partitions, *reads)

    def barrier(self, at: Position, carried: Iterable[str]) -> Stage:
        """Return the barrier that follows this position. Later stages may read those that are `carried`."""
        name = self.name("barrier", at)
        return self.one("barrier", name, at, at.previous, later_reads=(at.graph, *carried))


@dataclass
class Barrier:
    """The task that adds up a superstep, and then adds the next, a checkpoint or the end."""

    settings: GraphSettings
    stages: LoopStages
    max_supersteps: int | None
    checkpoint_every: int
    last: str  # the name of the stage that gives out the vertices
    rest: Segment = field(default_factory=Segment)  # the stages that wait for the loop to end

    def __call__(self, task: TaskContext) -> Continue:
        at = Position.of(task)
        totals = Totals()
        for frame in task.frames(at.previous, TOTALS):
            totals.add(loads(frame), self.settings.program.aggregates, task)
        task.blocks.append(TOTALS, dumps(totals))
        if not (totals.awake or totals.messages) or at.done == self.max_supersteps:
            task.stats["messages"] += totals.messages
            return self._end(at, totals, task)
        since = at.done - at.checkpoint_at
        held_bytes = task.earlier.stats.get("block_bytes", 0) - at.freed_bytes
        if since >= self.checkpoint_every or (since >= HELD_SUPERSTEPS and held_bytes > HELD_BYTES):
            return self._save(at)
        task.stats["messages"] += totals.messages
        return self._go_on(at, totals, task.attempt.stage)

    def _go_on(self, at: Position, last: Totals, barrier: str) -> Continue:
        """Add the next superstep, and its barrier."""
        name = self.stages.name("superstep", at)
        if at.done:
            name += f" (last: {last.active:,} active, {count_of(last.messages, 'message')})"
        reads = Read(at.graph, aligned=True), Read(at.previous), Read(barrier)
        inputs = Inputs(number=at.done, graph=at.graph, previous=at.previous, barrier=barrier)
        superstep = self.stages.alike("superstep", name, inputs, *reads)
        following = replace(at, done=at.done + 1, previous=name)
        return Continue((superstep, self.stages.barrier(following, self.rest.carried)))

    def _save(self, at: Position) -> Continue:
        """Add the stages that save the graph, and the checkpoint that follows them."""
        stages = self.stages

        def save(name: str, sources: tuple[str, ...], obsolete: Iterable[Saved | None]) -> Stage:
            reads = (Read(source, aligned=True) for source in sources)
            return stages.each("save", name, [Saving(sources, file) for file in obsolete], *reads)

        sources = (at.previous,) if at.graph_files else (at.previous, at.graph)
        # The last checkpoint stays, for a master that takes over before it has heard of this one.
        obsolete = at.checkpoints[0] if len(at.checkpoints) > 1 else [None] * stages.partitions
        saves = [save(stages.name("save", at), sources, obsolete)]
        carried = {} if at.graph_files else self.rest.carried
        saves += [save(f"save {stage} for {self.last}", (stage,), [None] * n) for stage, n in carried.items()]
        names = [stage.name for stage in saves]
        saved = Saves(at, names[0], dict(zip(carried, names[1:], strict=True)))
        return Continue((*saves, stages.one("checkpoint", stages.name("checkpoint", at), saved, *names)))

    def _end(self, at: Position, last: Totals, task: TaskContext) -> Continue:
        """Add the stage that gives out the vertices, and all that was waiting for the loop."""
        task.stats.update(supersteps=at.done, vertices=last.vertices, edges=last.edges)
        # Stats add up, and this one must end as 1 only if all of the job's graphs have converged.
        converged = not (last.awake or last.messages)
        if "converged" not in task.earlier.stats:
            task.stats["converged"] = 1 if converged else 0
        elif not converged:
            task.stats["converged"] = -int(task.earlier.stats["converged"])
        if not converged:
            which = f'step "{self.stages.step}"' if self.stages.step else "the job"
            task.notes.append(
                f"{WARNING}{which} did not converge. It was stopped by max_supersteps={at.done}, with "
                f"{last.awake:,} of {last.vertices:,} vertices not halted and "
                f"{count_of(last.messages, 'message')} undelivered. The output has the values of that moment."
            )
        write = self.stages.alike(
            "write", self.last, LastSuperstep(at.previous), Read(at.previous, aligned=True)
        )
        return Continue((write, *self.rest.stages))


@dataclass(frozen=True)
class Checkpoint:
    """The task that replaces the plan with one that starts from the saved files."""

    stages: LoopStages

    def __call__(self, task: TaskContext) -> Continue:
        saves, stages = Saves.of(task), self.stages
        at = saves.at
        state_files, *rest = zip(*map(loads, task.frames(saves.of_graph)), strict=True)
        graph_files = at.graph_files or rest[0]
        carried_files = at.carried_files | {
            stage: tuple(file for (file,) in map(loads, task.frames(its_save)))
            for stage, its_save in saves.of_carried.items()
        }
        # The carried stages are restored under their old names, by which later stages read them.
        carried = [stages.each("restore", stage, files) for stage, files in carried_files.items()]
        graph = stages.each("restore", stages.name("restore edges", at), graph_files)
        state = stages.each("restore", stages.name("restore", at), state_files, Read(graph.name, True))
        freed_bytes = int(task.earlier.stats.get("block_bytes", 0))
        checkpoints = (*at.checkpoints[-1:], state_files)
        at = Position(
            at.done, graph.name, state.name, at.done, freed_bytes, graph_files, checkpoints, carried_files
        )
        task.stats["checkpoints"] += 1
        return Continue((*carried, graph, state, stages.barrier(at, carried_files)), checkpoint=True)
