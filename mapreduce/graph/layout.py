"""What the stages of a graph job agree on: their settings, and which block holds what."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.core.leaves.graph import VertexWriter
from mapreduce.core.pickling import loads
from mapreduce.core.sorter import frame_bytes
from mapreduce.graph.program import VertexProgram
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.calling.lifecycle import attach_context, run_setup
from mapreduce.tasks.calling.process_setup import set_up

# The numbers of the blocks that each superstep makes anew.
TOTALS = 0  # the partition's Totals
VERTICES = 1  # in id order, each with its value, its degree, and whether it is awake

# The blocks that are made once, and stay where they are. A "sender" is a vertex with edges out. A partition
# numbers its senders in id order, and cuts them into "runs" of about RUN_EDGES edges. A "hub" is a sender
# with more edges than that.
RUNS = 2  # for each run, the number of its first sender and how many it has
EDGES = 3  # for each run, its edges
ROUTES = 4  # for each run, which of its senders have an edge into each partition
INDEX = 5  # an `Index` of the runs, of any partition, that have edges into this partition
OUT_EDGES = 6  # for each run in that index, a frame of its edges into this partition
SENDER_INDEX = 7  # the same edges by target: each id, and the numbers of the senders with an edge to it

RUN_EDGES = 1 << 14  # small enough for the processor's cache


def broadcast_to(partition: int) -> int:
    """Return the number of the block that has the broadcasts for a partition.

    A broadcast is what a vertex says to all its neighbours. A partition gets one copy, however many of those
    neighbours it has.
    """
    return SENDER_INDEX + 1 + 2 * partition


def sent_to(partition: int) -> int:
    """Return the number of the block that has the (id, message) pairs for a partition."""
    return broadcast_to(partition) + 1


@dataclass
class Index:
    """Numbers the senders that have an edge into one partition, in the order of delivery."""

    # The number of each run's first such sender, by the run's partition and the run's number there.
    first_senders: dict[tuple[int, int], int]
    senders: int = 0


@dataclass(frozen=True)
class GraphSettings:
    """What every task of a graph job is given."""

    program: VertexProgram
    partitions: int
    budget_bytes: int
    side_files: SideFiles

    def vertex_writer(self, task: TaskContext) -> VertexWriter:
        """Return a writer into the task's block of vertices."""
        return VertexWriter(partial(task.blocks.append, VERTICES), frame_bytes(self.budget_bytes))

    def ready_program(self, task: TaskContext) -> VertexProgram:
        """Return the program for this task, once its `setup` has run too."""
        program = self.attached_program(task)
        with user_code("setup", lambda: "", task):
            run_setup(program)
        return program

    def attached_program(self, task: TaskContext) -> VertexProgram:
        """Return the program with this task's context, after `setup_process` but before `setup`."""
        program = set_up(self.program, "program", task, self.side_files)
        attach_context(program, task, self.side_files)  # type: ignore[arg-type]
        return program


def phase_of(task: TaskContext) -> str:
    """Return the stage's name for errors, without the counts that are added to a superstep's for display."""
    return task.attempt.stage.partition(" (")[0]


def own_frames(task: TaskContext, stage: str, block: int) -> Iterator[bytes]:
    """Return the frames of a block, from the task of that stage that had this task's partition."""
    return task.frames(stage, block, own=True)


def own(task: TaskContext, stage: str, block: int) -> Iterator[Any]:
    """Return the objects that are pickled in the frames which `own_frames` gives."""
    return map(loads, own_frames(task, stage, block))
