"""After the last superstep: write the vertices, and commit."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from msgspec.structs import replace

from framework.executor.context import TaskContext
from framework.plan import Finish
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Collector, Loop, read_vertices
from mapreduce.core.pickling import loads
from mapreduce.graph.layout import VERTICES, GraphSettings, own_frames
from mapreduce.graph.program import overrides
from mapreduce.sizes import count_of
from mapreduce.tasks.commit import CommitParts
from mapreduce.tasks.emitted import Producer
from mapreduce.tasks.garbage import collector_at_pauses
from mapreduce.tasks.parts import Parts


@dataclass(frozen=True)
class WriteVertices:
    settings: GraphSettings
    parts: Parts

    def __call__(self, task: TaskContext) -> None:
        with collector_at_pauses():
            self.parts.consume(_Outputs(self.settings, task), task)


class _Outputs(Producer):
    def __init__(self, settings: GraphSettings, task: TaskContext) -> None:
        super().__init__("output", settings.budget_bytes)
        self._settings, self._task = settings, task

    def fill(self, out: Collector) -> Iterator[None]:
        task = self._task
        vertices = chain.from_iterable(map(read_vertices, own_frames(task, loads(task.args), VERTICES)))
        if not overrides(self._settings.program, "output"):
            loop = Loop(out)
            loop.emit(vertices)
            return self._pauses(loop, self.phase, str, task)
        output = self._settings.ready_program(task).output
        loop = Loop(out, lambda vertex_id, value: [(vertex_id, output(vertex_id, value))])
        loop.call_on(vertices)
        return self._pauses(loop, self.phase, lambda: self.place(loop.key, loop.index), task)

    def place(self, key: Any, origin: int) -> str:
        return f"vertex {short_repr(key)}"


@dataclass(frozen=True)
class Finalise:
    """Says how the loop ended, in the result and in the manifest."""

    commit: CommitParts

    def __call__(self, task: TaskContext) -> Finish:
        supersteps, last = loads(task.args)
        converged, notes = not (last.awake or last.messages), task.earlier.notes
        if not converged:
            warning = (
                f"WARNING: the job did not converge. It was stopped by max_supersteps={supersteps}, with "
                f"{last.awake:,} of {last.vertices:,} vertices not halted and "
                f"{count_of(last.messages, 'message')} undelivered. The output has the values of that moment."
            )
            notes = (warning, *notes)  # first, since only the first few are shown
        ours = {"supersteps": supersteps, "vertices": last.vertices, "edges": last.edges}
        stats = task.earlier.stats | ours | {"converged": int(converged)}
        task.earlier = replace(task.earlier, stats=stats, notes=notes)
        return self.commit(task)
