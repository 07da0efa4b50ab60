"""A partition's edges out, a run at a time."""

from bisect import bisect_left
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


class EdgeWriter:
    """Keeps the edges here, and tells each partition of those that end in it.

    A sender is never divided, unless it has more edges than a run takes. Then it has several to itself.
    """

    def __init__(self, task: TaskContext, settings: GraphSettings) -> None:
        self._task, self._settings = task, settings
        self._runs: list[EdgeRun] = []
        self._first = 0
        self._degrees: list[int] = []
        self._targets: list[Any] = []
        self._weights: list[Any] = []  # those that it lacks at the end are 1

    def add(self, lines: Sequence[Any]) -> int:
        """Takes the (value, targets, weights) of each line of one vertex, and returns its degree."""
        degree = len(lines[0][1]) if len(lines) == 1 else sum(len(line[1]) for line in lines)
        if not degree:
            return 0
        if len(self._targets) + degree > RUN_EDGES:
            self._end_run()
        held = self._targets
        start = len(held)
        for _, targets, weights in lines:
            if len(held) + len(targets) > RUN_EDGES:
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
        self._end_run()
        self._task.blocks.append(RUNS, dumps(self._runs))

    def _end_run(self) -> None:
        if senders := len(self._degrees):
            self._write()
            self._first += senders

    def _write(self) -> None:
        degrees, targets, weights, blocks = self._degrees, self._targets, self._weights, self._task.blocks
        if weights:
            weights += repeat(1, len(targets) - len(weights))
        blocks.append(EDGES, encode_value((degrees, tuple(targets), tuple(weights))))
        run, routes = (self._task.attempt.task, len(self._runs)), []
        for partition, route, edges in route_edges(degrees, targets, self._settings.partitions):
            senders = len(route) // SENDER_NUMBER_BYTES
            routes.append((partition, senders, route))
            blocks.append(broadcast_to(partition), dumps((run, senders, edges)))
        blocks.append(ROUTES, dumps(routes))
        self._runs.append((self._first, len(degrees)))
        for column in (degrees, targets, weights):
            column.clear()


class EdgeReader:
    """Loads only the runs that are asked for. Senders must come in order."""

    def __init__(self, task: TaskContext, graph: str, runs: list[EdgeRun]) -> None:
        self._task, self._runs = task, runs
        self._frames = self._numbered(graph)
        self._first = self._stop = 0
        self._starts: list[int] = []
        self._edges: Edges = (), ()
        self._pages: PageFile | None = None

    def of(self, sender: int, degree: int) -> Edges:
        if sender >= self._stop:
            self._load(sender, degree)
        if degree > RUN_EDGES:
            return self._edges
        start = self._starts[sender - self._first]
        targets, weights = self._edges
        return targets[start : start + degree], weights[start : start + degree] or (1,) * degree

    def _numbered(self, graph: str) -> Iterator[tuple[int, bytes]]:
        yield from enumerate(own_frames(self._task, graph, EDGES))

    def _load(self, sender: int, degree: int) -> None:
        wanted = bisect_left(self._runs, sender + 1, key=sum)
        self._first, self._stop = self._runs[wanted][0], sum(self._runs[wanted])
        runs = (decode_value(frame) for number, frame in self._frames if number >= wanted)
        if degree <= RUN_EDGES:
            degrees, targets, weights = next(runs)
            self._starts, self._edges = list(accumulate(degrees, initial=0)), (targets, weights)
            return
        file = self._pages = self._pages or PageFile(self._task.spills)
        target_pages, weight_pages = [], []
        while degree:
            _, targets, weights = next(runs)
            target_pages.append(file.write(list(targets)))
            weight_pages.append(file.write(list(weights) or [1] * len(targets)))
            degree -= len(targets)
        self._edges = _PagedEdges(file, target_pages), _PagedEdges(file, weight_pages)


class _PagedEdges(PagedValues):
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("edges cannot be changed")

    __setitem__ = __delitem__ = insert = sort = reverse = _refuse
