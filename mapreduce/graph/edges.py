"""Writes and reads the edges that leave a partition, a run at a time.

A sender is a vertex with edges out. A run is a series of senders with about RUN_EDGES edges in all, and a hub
is a sender with more edges than that. A run's route to a partition lists its senders that have an edge into
that partition. The blocks EDGES and ROUTES have a frame for each run, and RUNS lists the runs.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, repeat
from typing import Any, NoReturn

from framework.executor.context import TaskContext
from mapreduce.core.leaves.graph import route_edges
from mapreduce.core.native import decode_value, encode_value
from mapreduce.core.paged import PagedValues, PageFile
from mapreduce.core.pickling import dumps
from mapreduce.graph.layout import EDGES, ROUTES, RUN_EDGES, RUNS, GraphSettings, broadcast_to, own_frames

EdgeRun = tuple[int, int]  # the number of its first sender, and how many it has
Edges = tuple[Sequence[Any], Sequence[Any]]  # targets, and their weights
SENDER_NUMBER_BYTES = 4


def end_of(run: EdgeRun) -> int:
    """Return the number of the first sender after a run."""
    first, senders = run
    return first + senders


class EdgeWriter:
    """Writes a partition's edges to its blocks, and tells each partition of those that end in it.

    A sender's edges lie in one run. Only a hub is divided, and it has several runs to itself.
    """

    def __init__(self, task: TaskContext, settings: GraphSettings) -> None:
        self._task, self._settings = task, settings
        self._runs: list[EdgeRun] = []
        self._first = 0  # the number of the open run's first sender
        self._degrees: list[int] = []
        self._targets: list[Any] = []
        self._weights: list[Any] = []  # It may be shorter than the targets, and the rest weigh 1.

    def add(self, lines: Sequence[Any]) -> int:
        """Take the (value, targets, weights) of each line of the next vertex, and return its degree."""
        degree = 0
        for _, targets, _ in lines:
            degree += len(targets)
        if not degree:
            return 0
        if len(self._targets) + degree > RUN_EDGES:
            self._end_run()
        held = self._targets
        start = len(held)
        for _, targets, weights in lines:
            if len(held) + len(targets) > RUN_EDGES:  # The sender is a hub, and goes on in another run.
                self._degrees.append(len(held))
                self._write()
            if weights:
                self._weights += chain(repeat(1, len(held) - len(self._weights)), weights)
            held += targets
        self._degrees.append(len(held) - start)
        if degree > RUN_EDGES:
            self._end_run()
        return degree

    def close(self) -> None:
        """Write the last run, and the list of all runs."""
        self._end_run()
        self._task.blocks.append(RUNS, dumps(self._runs))

    def _end_run(self) -> None:
        """Write the open run, if it has any senders, and begin the next after them."""
        if senders := len(self._degrees):
            self._write()
            self._first += senders

    def _write(self) -> None:
        """Write the edges that are held as one run, with its routes to the partitions of their targets."""
        degrees, targets, weights, blocks = self._degrees, self._targets, self._weights, self._task.blocks
        if weights:
            weights += repeat(1, len(targets) - len(weights))
        blocks.append(EDGES, encode_value((degrees, tuple(targets), tuple(weights))))
        run = self._task.attempt.task, len(self._runs)
        routes = []
        for partition, route, edges in route_edges(degrees, targets, self._settings.partitions):
            senders = len(route) // SENDER_NUMBER_BYTES
            routes.append((partition, senders, route))
            blocks.append(broadcast_to(partition), dumps((run, senders, edges)))
        blocks.append(ROUTES, dumps(routes))
        self._runs.append((self._first, len(degrees)))
        for column in (degrees, targets, weights):
            column.clear()


class EdgeReader:
    """Gives each sender's edges, and decodes only the runs that are asked for. Senders must come in order."""

    def __init__(self, task: TaskContext, graph: str, runs: list[EdgeRun]) -> None:
        self._task, self._runs = task, runs
        self._frames = self._numbered(graph)
        self._first = self._stop = 0  # the range of senders that is loaded
        self._starts: list[int] = []  # where each loaded sender's edges begin
        self._edges: Edges = (), ()
        self._pages: PageFile | None = None

    def of(self, sender: int, degree: int) -> Edges:
        """Return the targets and weights of the sender with this number."""
        if sender >= self._stop:
            self._load(sender, degree)
        if degree > RUN_EDGES:  # A hub is loaded alone, so all these edges are its own.
            return self._edges
        start = self._starts[sender - self._first]
        targets, weights = self._edges
        return targets[start : start + degree], weights[start : start + degree] or (1,) * degree

    def _numbered(self, graph: str) -> Iterator[tuple[int, bytes]]:
        """Yield each run's frame with its number. The block is fetched only when one is first needed."""
        yield from enumerate(own_frames(self._task, graph, EDGES))

    def _load(self, sender: int, degree: int) -> None:
        """Load the run that has this sender. A hub's runs go to pages on disk, as they may not fit."""
        wanted = bisect_right(self._runs, sender, key=end_of)
        self._first, senders = self._runs[wanted]
        self._stop = self._first + senders
        runs = (decode_value(frame) for number, frame in self._frames if number >= wanted)
        if degree <= RUN_EDGES:
            degrees, targets, weights = next(runs)
            self._starts, self._edges = list(accumulate(degrees, initial=0)), (targets, weights)
            return
        if not self._pages:
            self._pages = PageFile(self._task.spills)
        file = self._pages
        target_pages, weight_pages = [], []
        while degree:
            _, targets, weights = next(runs)
            target_pages.append(file.write(list(targets)))
            weight_pages.append(file.write(list(weights) or [1] * len(targets)))
            degree -= len(targets)
        self._edges = _PagedEdges(file, target_pages), _PagedEdges(file, weight_pages)


class _PagedEdges(PagedValues):
    """A hub's targets or weights, on disk. Like the tuples of other vertices, they cannot be changed."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("edges cannot be changed")

    __setitem__ = __delitem__ = insert = sort = reverse = _refuse
