"""The messages for one partition, by vertex.

They are pushed through the sorter, or pulled by an index that it has sorted once. Both ways give each vertex
the same messages in the same order.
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
MAX_PULLED_BYTES = 1 << 32  # what it can hold
DENSE = 8  # Pulling along an edge is about this much cheaper than pushing along it.


def receive(
    task: TaskContext, graph: str, previous: str, last: Totals, sorter: Sorter, budget_bytes: int
) -> Groups:
    if not last.messages:
        return sorter.groups()
    broadcast, sent = (task.fetch(previous, block(task.attempt.task)) for block in (broadcast_to, sent_to))
    (index,) = own(task, graph, INDEX)
    # They take the place of the sorter's table, and a buffer that has grown may be half empty.
    fits = SENDER_BYTES * index.senders + _size_bytes(broadcast) < min(budget_bytes // 4, MAX_PULLED_BYTES)
    if fits and not _size_bytes(sent) and last.messages * DENSE > last.edges:
        senders = _all_senders(task.read(broadcast), index)
        return sorter.groups(Pull(senders, own_frames(task, graph, SENDER_INDEX)))
    pushed: Iterable[bytes] = ()
    if _size_bytes(broadcast):
        pushed = _pushed(task.read(broadcast), index, own_frames(task, graph, OUT_EDGES))
    for frame in chain(pushed, task.read(sent)):
        sorter.add(frame)
    return sorter.groups()


def _all_senders(broadcast: Iterator[bytes], index: Index) -> Broadcasts:
    broadcasts = Broadcasts()
    for run, messages in map(loads, broadcast):
        broadcasts.pad(index.first_senders[run])
        broadcasts.extend(messages)
    broadcasts.pad(index.senders)
    return broadcasts


def _pushed(broadcast: Iterator[bytes], index: Index, out_edges: Iterator[bytes]) -> Iterator[bytes]:
    remaining = zip(index.first_senders, out_edges, strict=True)
    for run, messages in map(loads, broadcast):
        broadcasts = Broadcasts()
        broadcasts.extend(messages)
        yield broadcasts.push(next(edges for key, edges in remaining if key == run))


def _size_bytes(blocks: list[Block]) -> int:
    return sum(block.size_bytes for block in blocks)
