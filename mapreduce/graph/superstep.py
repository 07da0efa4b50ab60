"""Runs one superstep on one partition, going through its vertices and their messages together in id order.

A sender is a vertex with edges out, and a broadcast is what it says to all its neighbours. The senders' edges
are stored in runs of limited size. A hub is a sender with so many edges that it takes several runs.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass

from framework.errors import BlockLost, TaskError
from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.leaves.graph import Broadcasts, Sweep, Vertex
from mapreduce.core.pickling import dumps, loads
from mapreduce.core.sorter import Sorter
from mapreduce.errors import located
from mapreduce.graph.edges import EdgeReader, EdgeRun, end_of
from mapreduce.graph.inbox import receive
from mapreduce.graph.layout import EDGES, RUNS, TOTALS, VERTICES, GraphSettings, own, own_frames, phase_of
from mapreduce.graph.outbox import Broadcaster, Outbox
from mapreduce.graph.program import defines
from mapreduce.graph.totals import Aggregates, Totals
from mapreduce.tasks.arguments import Arguments
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.calling.garbage import Garbage


@dataclass(frozen=True)
class Inputs(Arguments):
    """A superstep's number, and the stages that it reads."""

    number: int
    graph: str  # holds the edges
    previous: str  # holds the vertices, and the messages for them
    barrier: str  # holds the totals of the last superstep


@dataclass(frozen=True)
class Superstep:
    """The body of a superstep's stage. It calls `compute`, and writes vertices, messages and totals."""

    settings: GraphSettings

    def __call__(self, task: TaskContext) -> None:
        inputs = Inputs.of(task)
        program, budget_bytes = self.settings.ready_program(task), self.settings.budget_bytes
        combine = program.combine if defines(program, "combine") else None
        (last,) = map(loads, task.frames(inputs.barrier, TOTALS))
        (runs,) = own(task, inputs.graph, RUNS)
        outbox, out = Outbox(task, self.settings, combine), self.settings.vertex_writer(task)
        aggregates = Aggregates(program.aggregates, last.aggregates)
        sorter = Sorter(budget_bytes, task.spills)
        edges = EdgeReader(task, inputs.graph, runs)
        inbox = receive(task, inputs.graph, inputs.previous, last, sorter, budget_bytes)
        vertex = Vertex(inputs.number, last.vertices, edges, outbox, aggregates)
        stored = own_frames(task, inputs.previous, VERTICES)
        sweep = Sweep(stored, inbox, out, vertex, program.compute, combine)
        try:
            self._run(sweep, vertex, runs, Broadcaster(task, inputs.graph), task)
        except TaskError:
            # A debugger gets only the blocks that the task has fetched, and it may need the edges.
            with suppress(BlockLost):
                task.fetch(inputs.graph, EDGES, own=True)
            raise
        out.flush()
        outbox.finish()
        task.stats["spills"] += sorter.spills
        totals = Totals(
            vertices=out.vertices,
            edges=out.edges,
            awake=out.awake,
            active=sweep.active,
            messages=sweep.messages_broadcast + outbox.collector.pairs,
            aggregates=aggregates.folded,
        )
        with user_code(phase_of(task), lambda: "", task):  # Pickling the aggregates may run the user's code.
            task.blocks.append(TOTALS, dumps(totals))

    def _run(
        self, sweep: Sweep, vertex: Vertex, runs: list[EdgeRun], broadcaster: Broadcaster, task: TaskContext
    ) -> None:
        """Compute every vertex, and send the broadcasts of each run of senders as soon as it is through."""
        garbage = Garbage(self.settings.budget_bytes)

        def place() -> str:
            return located(f"vertex {short_repr(vertex.id)}", key=vertex.id)

        def sweep_until(senders: int) -> Broadcasts:
            """Compute vertices until so many senders have passed, and return what they broadcast."""
            broadcasts = Broadcasts()
            with user_code(phase_of(task), place, task):
                while sweep.run(broadcasts, senders):
                    garbage.collect()
            garbage.collect()
            return broadcasts

        for number, run in enumerate(runs):
            # A hub's later runs have no new sender, and its broadcast goes along their edges too.
            if end_of(run) > sweep.senders:
                broadcasts = sweep_until(end_of(run))
            broadcaster.send(number, broadcasts)
        sweep_until(sys.maxsize)  # The vertices that are left have no edges out.
