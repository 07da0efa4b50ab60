"""One superstep on one partition: its vertices stream past their messages."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from framework.errors import BlockLost, TaskError
from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.leaves.graph import Broadcasts, Sweep, Vertex
from mapreduce.core.pickling import dumps, loads
from mapreduce.core.sorter import Sorter
from mapreduce.errors import located
from mapreduce.graph.edges import EdgeReader
from mapreduce.graph.inbox import receive
from mapreduce.graph.layout import EDGES, RUNS, TOTALS, VERTICES, GraphSettings, own, own_frames, phase_of
from mapreduce.graph.outbox import Broadcaster, Outbox
from mapreduce.graph.program import defines
from mapreduce.graph.totals import Aggregates, Totals
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.calling.garbage import Garbage


class Inputs(NamedTuple):
    """A superstep's number, and the stages that it reads."""

    number: int
    graph: str
    previous: str
    barrier: str


@dataclass(frozen=True)
class Superstep:
    settings: GraphSettings

    def __call__(self, task: TaskContext) -> None:
        number, graph, previous, barrier = loads(task.args)
        program, budget_bytes = self.settings.ready_program(task), self.settings.budget_bytes
        combine = program.combine if defines(program, "combine") else None
        (last,), (runs,) = map(loads, task.frames(barrier, TOTALS)), own(task, graph, RUNS)
        outbox, out = Outbox(task, self.settings, combine), self.settings.vertex_writer(task)
        aggregates = Aggregates(program.aggregates, last.aggregates)
        sorter = Sorter(budget_bytes, task.spills)
        edges = EdgeReader(task, graph, runs)
        inbox = receive(task, graph, previous, last, sorter, budget_bytes)
        vertex = Vertex(number, last.vertices, edges, outbox, aggregates)
        sweep = Sweep(own_frames(task, previous, VERTICES), inbox, out, vertex, program.compute, combine)
        try:
            self._run(sweep, vertex, list(map(sum, runs)), Broadcaster(task, graph), task)
        except TaskError:
            with suppress(BlockLost):  # A debugger gets only the blocks that the task has fetched.
                task.fetch(graph, EDGES, own=True)
            raise
        out.flush()
        outbox.finish()
        task.stats["spills"] += sorter.spills
        messages = sweep.messages_broadcast + outbox.collector.pairs
        totals = Totals(out.vertices, out.edges, out.awake, sweep.active, messages, aggregates.folded)
        with user_code(phase_of(task), str, task):
            task.blocks.append(TOTALS, dumps(totals))

    def _run(
        self, sweep: Sweep, vertex: Vertex, run_ends: list[int], broadcaster: Broadcaster, task: TaskContext
    ) -> None:
        garbage = Garbage(self.settings.budget_bytes)

        def place() -> str:
            return located(f"vertex {short_repr(vertex.id)}", key=vertex.id)

        def sweep_until(senders: int) -> Broadcasts:
            broadcasts = Broadcasts()
            with user_code(phase_of(task), place, task):
                while sweep.run(broadcasts, senders):
                    garbage.collect()
            garbage.collect()
            return broadcasts

        for run, end in enumerate(run_ends):
            if end > sweep.senders:  # If not, this run has more edges of the same hub.
                broadcasts = sweep_until(end)
            broadcaster.send(run, broadcasts)
        sweep_until(sys.maxsize)
