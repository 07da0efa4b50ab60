"""The messages for one partition, by vertex.

There are two ways to sort them, and both give each vertex the same messages in the same order.
"""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import accumulate, chain, compress, pairwise, repeat
from operator import is_not
from typing import Any

from framework.blocks import Block
from framework.executor.context import TaskContext
from mapreduce.graph.layout import INDEX, OUT_EDGES, SENDER_INDEX, broadcast_to, own, own_frames, sent_to
from mapreduce.graph.loading import Index
from mapreduce.graph.pages import Page
from mapreduce.graph.totals import Totals
from mapreduce.shuffle.frames import loads
from mapreduce.shuffle.ordering import Ordering
from mapreduce.shuffle.sorter import Sorter

SENDER_BYTES = 48  # a number and a pointer to it
UNPICKLED_GROWTH = 8  # at worst, for short strings
DENSE = 8  # pulling along an edge is about this much cheaper than pushing along it


def receive(task: TaskContext, graph: str, previous: str, last: Totals, budget_bytes: int) -> Iterator[Page]:
    """Pages of ids and the messages for each."""
    if not last.messages:
        return
    broadcast, sent = (task.fetch(previous, block(task.attempt.task)) for block in (broadcast_to, sent_to))
    (index,) = own(task, graph, INDEX)
    broadcast_bytes = sum(block.size_bytes for block in broadcast)
    fits = max(SENDER_BYTES * index.senders, UNPICKLED_GROWTH * broadcast_bytes) < budget_bytes
    only_broadcast = not any(block.size_bytes for block in sent)
    if only_broadcast and index.by_target and fits and last.messages * DENSE > last.edges:
        yield from _pull(broadcast, index, own(task, graph, SENDER_INDEX))
        return
    with closing(Sorter(Ordering(), budget_bytes, task.scratch)) as sorter:
        for pairs in _push(broadcast, index, own_frames(task, graph, OUT_EDGES)) if broadcast_bytes else ():
            sorter.add_pairs(pairs)
        for frame in _frames(sent):
            sorter.add(frame)
        yield from sorter.chunks()
        task.stats["spills"] += sorter.spills


def _pull(broadcast: list[Block], index: Index, pages: Iterator[Page]) -> Iterator[Page]:
    """Each vertex looks up what its senders broadcast, with one list index for each edge."""
    table = _table(broadcast, index)
    gaps = type(table) is list and None in table
    for ids, sizes, senders in pages:
        heard = [table[sender] for sender in senders]
        lists = [heard[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
        if gaps:
            lists = [[message for message in messages if message is not None] for messages in lists]
        yield ids, lists


def _table(broadcast: list[Block], index: Index) -> Sequence[Any]:
    """What each sender broadcast, or None."""
    runs = dict(map(loads, _frames(broadcast)))
    if len(runs) == len(index.first_senders) and set(map(type, runs.values())) == {array}:
        # Bare floats stay in the processor's cache, where a list of float objects would miss for each edge.
        return array("d", b"".join(runs.values()))
    table: list[Any] = [None] * index.senders
    for run, values in runs.items():
        first = index.first_senders[run]
        table[first : first + len(values)] = values
    return table


def _push(
    broadcast: list[Block], index: Index, out_edges: Iterator[bytes]
) -> Iterator[list[tuple[Any, Any]]]:
    """Each value is paired with its sender's targets. Runs that broadcast nothing are not loaded."""
    remaining = zip(index.first_senders, out_edges, strict=True)
    for run, values in map(loads, _frames(broadcast)):
        _, counts, targets = loads(next(frame for key, frame in remaining if key == run))
        messages = list(chain.from_iterable(map(repeat, values, counts)))
        yield list(compress(zip(targets, messages, strict=True), map(is_not, messages, repeat(None))))


def _frames(blocks: list[Block]) -> Iterator[bytes]:
    return (frame for block in blocks for frame in block.frames())
