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
from mapreduce.graph.layout import INDEX, SEATS, WIRES, own, own_frames, said_to, sent_to
from mapreduce.graph.loading import Index
from mapreduce.graph.pages import Page
from mapreduce.graph.totals import Totals
from mapreduce.shuffle.frames import loads
from mapreduce.shuffle.ordering import Ordering
from mapreduce.shuffle.sorter import Sorter

SEAT_BYTES = 48  # a number and a pointer to it
UNPICKLED_GROWTH = 8  # at worst, for short strings
DENSE = 8  # pulling along an edge is about this much cheaper than pushing along it


def receive(task: TaskContext, graph: str, previous: str, last: Totals, budget_bytes: int) -> Iterator[Page]:
    """Pages of ids and the messages for each."""
    if not last.messages:
        return
    said, sent = (task.fetch(previous, block(task.attempt.task)) for block in (said_to, sent_to))
    (index,) = own(task, graph, INDEX)
    said_bytes = sum(block.size_bytes for block in said)
    fits = max(SEAT_BYTES * index.seats, UNPICKLED_GROWTH * said_bytes) < budget_bytes
    only_said = not any(block.size_bytes for block in sent)
    if only_said and index.by_target and fits and last.messages * DENSE > last.edges:
        yield from _pull(said, index, own(task, graph, SEATS))
        return
    with closing(Sorter(Ordering(), budget_bytes, task.scratch)) as sorter:
        for pairs in _push(said, index, own_frames(task, graph, WIRES)) if said_bytes else ():
            sorter.add_pairs(pairs)
        for frame in _frames(sent):
            sorter.add(frame)
        yield from sorter.chunks()
        task.stats["spills"] += sorter.spills


def _pull(said: list[Block], index: Index, pages: Iterator[Page]) -> Iterator[Page]:
    """Each vertex looks up what its senders said: no hashing, no sorting, one list index for each edge."""
    table = _table(said, index)
    gaps = type(table) is list and None in table
    for ids, sizes, seats in pages:
        heard = [table[seat] for seat in seats]
        lists = [heard[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
        if gaps:
            lists = [[message for message in messages if message is not None] for messages in lists]
        yield ids, lists


def _table(said: list[Block], index: Index) -> Sequence[Any]:
    """What was said from each seat, or None."""
    runs = dict(map(loads, _frames(said)))
    if len(runs) == len(index.first_seats) and set(map(type, runs.values())) == {array}:
        # Bare floats stay in the processor's cache, where a list of float objects would miss for each edge.
        return array("d", b"".join(runs.values()))
    table: list[Any] = [None] * index.seats
    for run, values in runs.items():
        first = index.first_seats[run]
        table[first : first + len(values)] = values
    return table


def _push(said: list[Block], index: Index, wires: Iterator[bytes]) -> Iterator[list[tuple[Any, Any]]]:
    """Each value is paired with its sender's targets. Runs that said nothing are not loaded."""
    remaining = zip(index.first_seats, wires, strict=True)
    for run, values in map(loads, _frames(said)):
        _, counts, targets = loads(next(frame for key, frame in remaining if key == run))
        messages = list(chain.from_iterable(map(repeat, values, counts)))
        yield list(compress(zip(targets, messages, strict=True), map(is_not, messages, repeat(None))))


def _frames(blocks: list[Block]) -> Iterator[bytes]:
    return (frame for block in blocks for frame in block.frames())
