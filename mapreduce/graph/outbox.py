"""The messages that one partition sends in one superstep.

A message goes either to one id, or as a broadcast to all of a vertex's neighbours. Broadcasts are sent a run
at a time. A run is a series of senders, the vertices with edges out, and its route to a partition lists those
that have an edge into that partition.
"""

import sys
from functools import reduce
from itertools import islice

from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.leaves.graph import Broadcasts
from mapreduce.core.native import Collector, Framer, Groups, Table
from mapreduce.core.pickling import dumps, loads
from mapreduce.graph.ids import check_id
from mapreduce.graph.layout import ROUTES, GraphSettings, broadcast_to, own_frames, phase_of, sent_to
from mapreduce.graph.program import Fold
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.sinks.blocks import BlockSender, Partitioner

# Messages are combined a batch at a time. Its size is fixed, so that sums of floats do not follow memory=.
BATCH_BYTES = 1 << 20


class Outbox:
    """Takes the messages to single ids, combines them if the program can, and writes them to blocks.

    The vertex adds them to `collector`, and calls `flush` once that is full.
    """

    check_id = staticmethod(check_id)

    def __init__(self, task: TaskContext, settings: GraphSettings, combine: Fold | None) -> None:
        self._task, self._combine = task, combine
        self._sender = BlockSender(Partitioner(settings.partitions), settings.budget_bytes, task, sent_to)
        self._batch = Framer(BATCH_BYTES, sys.maxsize, keyed=True)
        self.collector: Collector = self._sender.writer if combine is None else self._batch

    def flush(self) -> None:
        """Make room in `collector`."""
        if self._combine is not None:
            self._combine_batch(self._combine)
        self._sender.send_if_full()

    def finish(self) -> None:
        """Write all the messages that are still held."""
        self.flush()
        self._sender.finish()
        self._task.stats["messages_shuffled"] += self._sender.writer.pairs

    def _combine_batch(self, combine: Fold) -> None:
        """Combine the batch's messages into one for each vertex, and hand those to the writer."""
        table, writer = Table(), self._sender.writer
        to = None  # the vertex whose messages are being combined, for an error
        table.add(self._batch.take())
        groups = Groups(table.as_added(), sys.maxsize)
        groups.pass_over(1, writer)  # A lone message goes straight to the writer.
        with user_code(phase_of(self._task), lambda: f"the messages for vertex {short_repr(to)}", self._task):
            for to, messages in groups:
                writer.add_pairs([(to, reduce(combine, messages))])


class Broadcaster:
    """Sends what vertices say to all their neighbours. A partition gets no ids, since it has the edges."""

    def __init__(self, task: TaskContext, graph: str) -> None:
        self._task = task
        self._routes = own_frames(task, graph, ROUTES)  # a frame for each run
        self._next_run = 0

    def send(self, run: int, broadcasts: Broadcasts) -> None:
        """Send a run's broadcasts to each partition that it has edges into. Runs must come in order."""
        if broadcasts.is_silent:
            return
        task = self._task
        silent_runs = run - self._next_run
        routes = loads(next(islice(self._routes, silent_runs, None)))
        self._next_run = run + 1
        for partition, senders, route in routes:
            frame = dumps(((task.attempt.task, run), broadcasts.along(route)))
            task.blocks.append(broadcast_to(partition), frame)
            task.stats["messages_shuffled"] += senders
