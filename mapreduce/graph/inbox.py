"""Gathers the messages for one partition, by vertex.

A message is either sent to one id, or broadcast to all of a vertex's neighbours. To push is to copy each
broadcast along its edges, and to sort the copies with the sent messages. To pull is to hold the broadcasts in
memory, and to look up each vertex's by an index that was sorted once. Both ways give each vertex the same
messages in the same order.

A sender is a vertex with edges out. Each partition cuts its senders into runs, and their broadcasts arrive a
run at a time. The index numbers the senders that have an edge into this partition.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from framework.blocks import Block
from framework.executor.context import TaskContext
from mapreduce.core.leaves.graph import Broadcasts, Pull
from mapreduce.core.native import Groups
from mapreduce.core.pickling import loads
from mapreduce.core.sorter import Sorter
from mapreduce.graph.layout import (
    INDEX,
    OUT_EDGES,
    SENDER_INDEX,
    Index,
    broadcast_to,
    own,
    own_frames,
    sent_to,
)
from mapreduce.graph.totals import Totals

SENDER_BYTES = 4  # what Broadcasts takes for a sender, beside its message
MAX_PULLED_BYTES = 1 << 32  # the most that Broadcasts can hold
DENSE = 8  # Pulling along an edge is about this much cheaper than pushing along it.


def receive(
    task: TaskContext, graph: str, previous: str, last: Totals, sorter: Sorter, budget_bytes: int
) -> Groups:
    """Return this partition's messages from the stage `previous`, grouped by vertex in id order.

    `graph` is the stage that holds the edges, and `last` has the totals of the superstep that sent them.
    """
    if not last.messages:
        return sorter.groups()
    broadcast = task.fetch(previous, broadcast_to(task.attempt.task))
    sent = task.fetch(previous, sent_to(task.attempt.task))
    (index,) = own(task, graph, INDEX)
    # Pulling holds all the broadcasts in memory. They get a quarter of the budget, since they take the place
    # of the sorter's table, and a buffer that has grown may be half empty.
    pulled_bytes = SENDER_BYTES * index.senders + _size_bytes(broadcast)
    fits = pulled_bytes < min(budget_bytes // 4, MAX_PULLED_BYTES)
    is_dense = last.messages * DENSE > last.edges
    # Pulling visits every edge and delivers only broadcasts, so it needs many of those and nothing sent.
    if fits and is_dense and not _size_bytes(sent):
        senders = _all_senders(task.read(broadcast), index)
        return sorter.groups(Pull(senders, own_frames(task, graph, SENDER_INDEX)))
    pushed: Iterable[bytes] = ()
    if _size_bytes(broadcast):
        pushed = _pushed(task.read(broadcast), index, own_frames(task, graph, OUT_EDGES))
    for frame in chain(pushed, task.read(sent)):
        sorter.add(frame)
    return sorter.groups()


def _all_senders(broadcast: Iterator[bytes], index: Index) -> Broadcasts:
    """Return the broadcasts of all runs as one table, in which each sender has its number in the index."""
    broadcasts = Broadcasts()
    for run, messages in map(loads, broadcast):
        broadcasts.pad(index.first_senders[run])
        broadcasts.extend(messages)
    broadcasts.pad(index.senders)
    return broadcasts


def _pushed(broadcast: Iterator[bytes], index: Index, out_edges: Iterator[bytes]) -> Iterator[bytes]:
    """Yield frames of (target, message) pairs, with a copy of each broadcast for each of its edges."""
    remaining = zip(index.first_senders, out_edges, strict=True)
    for run, messages in map(loads, broadcast):
        broadcasts = Broadcasts()
        broadcasts.extend(messages)
        yield broadcasts.push(next(edges for key, edges in remaining if key == run))


def _size_bytes(blocks: list[Block]) -> int:
    return sum(block.size_bytes for block in blocks)
