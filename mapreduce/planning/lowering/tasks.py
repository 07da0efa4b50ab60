"""How a task is put together: the head that makes pairs, and the tail that does something with them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from framework.plan import Read, Task
from mapreduce.planning.nodes import NodeId
from mapreduce.planning.task_counts import TaskCount
from mapreduce.storage.output import Output
from mapreduce.tasks.feeds.stretch import Feed
from mapreduce.tasks.shipped import StageBody
from mapreduce.tasks.sinks.sink import Sink

if TYPE_CHECKING:
    from mapreduce.storage.memos import Memo

SHARES_PER_SLOT = 2


class Folders(NamedTuple):
    """The folders that a job has opened."""

    outputs: Mapping[NodeId, Output]  # by their `Write` nodes
    bad_records: Sequence[tuple[Output, tuple[int, ...]]] = ()  # each with the numbers of its steps
    memos: Mapping[NodeId, "Memo"] = {}  # by their `Map` nodes


class Fed(Struct, frozen=True):
    """A feed, and the tasks that read it."""

    feed: Feed
    count: TaskCount
    tasks: Sequence[Task]
    reads: tuple[Read, ...]


class Head(Struct, frozen=True):
    """What begins the tasks of a stage."""

    kind: str
    node: NodeId
    body: Callable[[Sink], StageBody]  # makes the stage's body, given the sink that takes its pairs
    count: TaskCount
    tasks: Sequence[Task]  # as many as there may be
    reads: tuple[Read | str, ...]
    codes: tuple[object, ...] = ()  # the user's objects that it runs


class Tail(Struct, frozen=True):
    """What is done with the pairs: they go through any fused maps, and then into a sink."""

    sink: Sink
    node: NodeId  # the node that the sink stands for
    maps: tuple[NodeId, ...] = ()
    reads: tuple[str, ...] = ()  # stages that the sink needs
    codes: tuple[object, ...] = ()  # the user's objects that the sink runs


class Added(Struct, frozen=True):
    """A stage that is in the plan."""

    name: str
    count: TaskCount


class Lowered(NamedTuple):
    """A stage with the nodes that it runs, for `explain`."""

    kind: str
    step: str
    tasks: TaskCount
    nodes: tuple[NodeId, ...] = ()  # those that do its work, and last the one that takes its pairs


def names_of(stages: Iterable[Added]) -> tuple[str, ...]:
    return tuple(added.name for added in stages)


def ways_to_share(tasks: int, slots: int) -> int:
    """Return how many readers each of so many tasks needs, so that reading them leaves no slot idle."""
    return math.ceil(SHARES_PER_SLOT * slots / tasks) if 0 < tasks < slots else 1


def first_numbers(counts: Mapping[str, TaskCount], start: int = 0) -> dict[str, int]:
    """Number all the tasks that some stages may have in one sequence, and return each stage's first."""
    firsts = accumulate((count.most for count in counts.values()), initial=start)
    return dict(zip(counts, firsts, strict=False))
