"""After the last superstep: write the vertices, and commit."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.plan import Finish
from mapreduce.core.errors import short_repr
from mapreduce.formats.writer import PairBatch, Unwritable
from mapreduce.graph.layout import VERTICES, GraphSettings, own
from mapreduce.graph.program import overrides
from mapreduce.shuffle.frames import loads
from mapreduce.sizes import count_of
from mapreduce.tasks.commit import CommitParts
from mapreduce.tasks.parts import Parts
from mapreduce.tasks.user_errors import heading, user_code


@dataclass(frozen=True)
class WriteVertices:
    settings: GraphSettings
    parts: Parts

    def __call__(self, task: TaskContext) -> None:
        converts = overrides(self.settings.program, "output")
        program = self.settings.ready_program(task) if converts else self.settings.program
        pairs: PairBatch = []

        def batches() -> Iterator[PairBatch]:
            vertex_id = None
            for ids, values, _, _ in own(task, loads(task.args), VERTICES):
                pairs[:] = zip(ids, values, strict=True)
                with user_code("output", lambda: f"vertex {short_repr(vertex_id)}", task):  # noqa: B023
                    for at, (vertex_id, value) in enumerate(pairs) if converts else ():
                        pairs[at] = vertex_id, program.output(vertex_id, value)
                yield pairs

        try:
            self.parts.consume(batches(), task)
        except Unwritable as error:
            place = f"vertex {short_repr(pairs[error.index][0])}"
            raise TaskError(f"{heading('output', place)}\n{error}") from None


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
