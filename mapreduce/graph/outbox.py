"""The messages that one partition sends in one superstep."""

from array import array
from collections import deque
from itertools import islice
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.graph.edges import EdgeRun
from mapreduce.graph.layout import ROUTES, GraphSettings, broadcast_to, own_frames, phase_of, sent_to
from mapreduce.graph.messages import unwrap, wrap
from mapreduce.graph.program import overrides
from mapreduce.graph.totals import Totals
from mapreduce.shuffle.columns import pair_frame
from mapreduce.shuffle.frames import dumps, loads
from mapreduce.shuffle.partitioners import distribute
from mapreduce.tasks.user_errors import user_code

# Messages are combined a batch at a time. Its size is fixed, so that sums of floats do not follow memory=.
BATCH_MESSAGES = 1 << 14
MESSAGE_BYTES = 256  # a sealed message counts as one more for each of these


class Outbox:
    """For messages to single ids."""

    def __init__(self, task: TaskContext, settings: GraphSettings, totals: Totals) -> None:
        self._task, self._settings, self._totals = task, settings, totals
        self._pairs: list[tuple[Any, Any]] = []
        self._room = BATCH_MESSAGES

    def add(self, to: Any, wrapped: Any) -> None:
        self._pairs.append((to, wrapped))
        if type(wrapped) is bytes:
            self._totals.sealed = True
            self._room -= len(wrapped) // MESSAGE_BYTES
        if len(self._pairs) >= self._room:
            self.flush()

    def flush(self) -> None:
        pairs, self._pairs, self._room = self._pairs, [], BATCH_MESSAGES
        self._totals.messages += len(pairs)
        if overrides(self._settings.program, "combine"):
            pairs = self._combined(pairs)
        self._task.stats["messages_shuffled"] += len(pairs)
        partitions = self._settings.partitioner.assign([to for to, _ in pairs]) if pairs else ()
        for partition, share in distribute(pairs, partitions).items():
            self._task.blocks.append(sent_to(partition), pair_frame(share))

    def _combined(self, pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        combine, held, to = self._settings.program.combine, dict[Any, Any](), None
        with user_code(phase_of(self._task), lambda: f"the messages for vertex {short_repr(to)}", self._task):
            if self._totals.sealed:
                pairs = [(to, unwrap(message)) for to, message in pairs]
            for to, message in pairs:
                held[to] = combine(held[to], message) if to in held else message
            wrapped = list(map(wrap, held.values()))
        self._totals.sealed |= bytes in map(type, wrapped)
        return list(zip(held, wrapped, strict=True))


class Broadcaster:
    """For what vertices say to all their neighbours. A partition gets bare values: it has the edges."""

    def __init__(self, task: TaskContext, graph: str, runs: list[EdgeRun]) -> None:
        self._task = task
        self._waiting = deque(enumerate(runs))
        self._routes = own_frames(task, graph, ROUTES)
        self._routes_taken = 0
        self._broadcast: list[Any] = []
        self._first = 0  # the sender of `_broadcast[0]`

    def add(self, broadcast: list[Any]) -> None:
        """What the next senders broadcast, with None for each that broadcast nothing."""
        self._broadcast += broadcast
        while self._waiting and sum(self._waiting[0][1]) <= self._first + len(self._broadcast):
            number, (first, senders) = self._waiting.popleft()
            del self._broadcast[: first - self._first]
            self._first = first
            self._send(number, self._broadcast[:senders])

    def _send(self, run: int, broadcast: list[Any]) -> None:
        if (kinds := set(map(type, broadcast))) == {type(None)}:
            return
        routes = loads(next(islice(self._routes, run - self._routes_taken, None)))
        self._routes_taken = run + 1
        task = self._task
        for partition, route in routes.items():
            chosen = [broadcast[sender] for sender in route]
            values = array("d", chosen) if kinds == {float} else chosen
            task.blocks.append(broadcast_to(partition), dumps(((task.attempt.task, run), values), plain=True))
            task.stats["messages_shuffled"] += len(values)
