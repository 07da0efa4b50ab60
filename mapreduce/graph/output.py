"""Gives out the vertices as pairs, after the last superstep."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.leaves.graph import read_vertices
from mapreduce.core.native import Collector, Loop
from mapreduce.graph.layout import VERTICES, GraphSettings, own_frames
from mapreduce.graph.program import defines
from mapreduce.tasks.arguments import Arguments
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.sinks.sink import Sink


@dataclass(frozen=True)
class LastSuperstep(Arguments):
    """The stage that holds the vertices as the loop has left them."""

    stage: str


@dataclass(frozen=True)
class WriteVertices:
    """The task that gives one partition's vertices to a sink."""

    settings: GraphSettings
    sink: Sink

    def __call__(self, task: TaskContext) -> None:
        self.sink.consume(_Outputs(self.settings, task), task)


class _Outputs(Producer):
    """Each vertex's id with its value, or with what the program's `output` makes of that."""

    def __init__(self, settings: GraphSettings, task: TaskContext) -> None:
        super().__init__("output", settings.budget_bytes)
        self._settings, self._task = settings, task

    def fill(self, out: Collector) -> Iterator[None]:
        """Add a pair for each vertex to `out`, and pause whenever that may be full."""
        task = self._task
        vertices = chain.from_iterable(
            map(read_vertices, own_frames(task, LastSuperstep.of(task).stage, VERTICES))
        )
        if not defines(self._settings.program, "output"):
            loop = Loop(out)
            loop.emit(vertices)
            return self._pauses(loop, self.phase, str, task)
        output = self._settings.ready_program(task).output
        loop = Loop(out, lambda vertex_id, value: [(vertex_id, output(vertex_id, value))])
        loop.call_on(vertices)
        return self._pauses(loop, self.phase, lambda: self.place(loop.key, loop.index), task)

    def place(self, key: Any, origin: int) -> str:
        """Say where a pair came from, for an error."""
        return f"vertex {short_repr(key)}"
