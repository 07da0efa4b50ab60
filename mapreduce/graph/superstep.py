"""One superstep on one partition: its vertices stream past their messages, a page at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, compress, repeat
from operator import is_not, or_
from typing import Any, NamedTuple

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.graph.edges import EdgeReader
from mapreduce.graph.inbox import receive
from mapreduce.graph.layout import RUNS, TOTALS, VERTICES, GraphSettings, own, phase_of
from mapreduce.graph.messages import Unwrapping, unwrap
from mapreduce.graph.outbox import Broadcaster, Outbox
from mapreduce.graph.pages import Page, VertexWriter, join
from mapreduce.graph.program import VertexProgram, overrides
from mapreduce.graph.totals import Totals
from mapreduce.graph.vertex import Vertex
from mapreduce.shuffle.frames import Unpicklable, dumps, loads
from mapreduce.shuffle.memory import Pace
from mapreduce.tasks.bodies import collector_between_batches
from mapreduce.tasks.user_errors import heading, user_code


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
        with collector_between_batches():
            _Sweep(self.settings, loads(task.args), task).run()


class _Sweep:
    def __init__(self, settings: GraphSettings, inputs: Inputs, task: TaskContext) -> None:
        self._inputs, self._task, self._budget_bytes = inputs, task, settings.budget_bytes
        self._program = program = settings.ready_program(task)
        (self._last,) = map(loads, task.frames(inputs.barrier, TOTALS))
        (runs,) = own(task, inputs.graph, RUNS)
        self._totals = Totals()
        self._edges = EdgeReader(task, inputs.graph, runs, settings.budget_bytes)
        self._outbox = Outbox(task, settings, self._totals)
        self._broadcaster = Broadcaster(task, inputs.graph, runs)
        self._vertex = Vertex(inputs.number, self._last, program.aggregates, self._edges, self._outbox)
        self._open = _opener(program, self._last.sealed)
        self._senders = 0

    def run(self) -> None:
        writer, pace = VertexWriter(self._task, self._budget_bytes), Pace(self._budget_bytes)
        try:
            with closing(self._edges):
                for page in self._pages(pace):
                    self._account(page, self._compute(page))
                    writer.add(page[:-1])
                    pace.passed(page[1][-1:])
            writer.flush()
            self._outbox.flush()
            self._task.blocks.append(TOTALS, dumps(self._totals))
        except Unpicklable as error:
            raise TaskError(f"{heading(phase_of(self._task), '')}\n{error}") from None

    def _pages(self, pace: Pace) -> Iterator[Page]:
        """Small ones at first, since `compute` may make the values far larger than they were."""
        task, (_, graph, previous, _) = self._task, self._inputs
        inbox = receive(task, graph, previous, self._last, self._budget_bytes)
        for page in join(own(task, previous, VERTICES), inbox):
            while page[0]:
                limit = pace.limit
                yield tuple(column[:limit] for column in page)
                page = tuple(column[limit:] for column in page)

    def _compute(self, page: Page) -> list[Any]:
        """The hot loop. Changes the page, and returns what each vertex broadcast to all its neighbours."""
        ids, values, awake, degrees, inboxes = page
        vertex, compute, open_ = self._vertex, self._program.compute, self._open
        broadcast: list[Any] = [None] * len(ids)
        senders = list(accumulate(map(bool, degrees), initial=self._senders))
        self._senders = senders[-1]
        active = list(compress(range(len(ids)), map(or_, awake, map(bool, inboxes))))
        self._totals.active += len(active)
        with user_code(phase_of(self._task), lambda: f"vertex {short_repr(vertex.id)}", self._task):
            for at in active:
                vertex.id = ids[at]
                vertex.value = values[at]
                vertex._degree = degrees[at]
                vertex._sender = senders[at]
                vertex._awake = True
                vertex._broadcast = None
                messages = inboxes[at] or []
                if compute(vertex, open_(messages) if open_ and messages else messages) is not None:
                    raise TypeError("compute() must return nothing: set vertex.value instead")
                values[at] = vertex.value
                awake[at] = vertex._awake
                broadcast[at] = vertex._broadcast
        return broadcast

    def _account(self, page: Page, broadcast: list[Any]) -> None:
        ids, _, awake, degrees, _ = page
        totals = self._totals
        totals.vertices += len(ids)
        totals.edges += sum(degrees)
        totals.awake += sum(awake)
        totals.messages += sum(compress(degrees, map(is_not, broadcast, repeat(None))))
        self._broadcaster.add(list(compress(broadcast, degrees)))
        for name, values in self._vertex._contributions.items():
            if values:
                totals.fold(name, self._program.aggregates[name], values, self._task)
                values.clear()


def _opener(program: VertexProgram, sealed: bool) -> Callable[[Sequence[Any]], Sequence[Any]] | None:
    """What has to be done to a vertex's messages before it sees them, if anything."""
    if overrides(program, "combine"):
        combine = program.combine
        return lambda messages: [reduce(combine, map(unwrap, messages) if sealed else messages)]
    if sealed:
        return lambda messages: (
            list(map(unwrap, messages)) if type(messages) is list else Unwrapping(messages)
        )
    return None
