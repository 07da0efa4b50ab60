"""A job as a graph of nodes, which is what rules rewrite and what is then lowered to stages.

Each node gives pairs to the nodes that name it as a source. Nodes are frozen, and do no I/O.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, cast

from msgspec import Struct

from framework.plan import Demand, Task
from mapreduce.config import Mapper, MapReduce, Reducer, Sorted, overrides
from mapreduce.core.ordering import By
from mapreduce.formats.base.writer import Writer
from mapreduce.planning.task_counts import TaskCount
from mapreduce.reducers import BuiltIn
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.bad_records import Allowance
from mapreduce.tasks.concurrent.options import CallOptions
from mapreduce.tasks.feeds.files import FileFeed

if TYPE_CHECKING:
    from mapreduce.formats.parquet import Parquet

NodeId = int


class StepSettings(Struct, frozen=True, eq=False):
    """What all the nodes of one of the user's steps have in common."""

    name: str  # as people see it. A job's only step has none.
    allowance: Allowance  # how many bad records the step may skip
    demand: Demand
    slots: int  # how many of its tasks can run at once
    budget_bytes: int
    input_bytes: int  # of the files and items that lead to it
    files: SideFiles
    sides: Mapping[str, NodeId]  # the node of each side input, by its name
    timeout_s: float | None
    speculate: bool
    is_cached: bool
    origins: int  # the label under which the columns that its pairs were made from are noted
    is_dataset: bool = False
    calls: CallOptions | None = None  # With these, its mappers are called concurrently.
    bad_records: str | None = None  # their folder
    # For a step that needs something such as a GPU: how many of its tasks can have that at once, if known.
    holders: int = 0

    @property
    def number(self) -> int:
        return self.allowance.step


class Node(Struct, frozen=True, eq=False):
    """The base of all nodes."""

    step: StepSettings
    sources: tuple[NodeId, ...]

    @property
    def source(self) -> NodeId:
        """The source of a node that has only one."""
        (source,) = self.sources
        return source


class Input(Struct, frozen=True):
    """Files or items that have been listed, and divided among tasks."""

    name: str
    feed: FileFeed
    tasks: tuple[Task, ...]
    size_bytes: int
    surveys: tuple[Task, ...] = ()  # the tasks that must look at divided files first
    classes: frozenset[type] = frozenset()  # of the objects among the items
    is_quick_to_count: bool = False  # A task that fails could count the lines before its split by itself.
    is_quick_to_reread: bool = True  # Several processes could each read a task's share of it.
    patterns: tuple[str, ...] = ()  # as the user gave them
    limit: int | None = None  # Its one task is to stop after so many records.
    skipped_files: int = 0  # how many a filter on their folders has left out


class Scan(Node, frozen=True):
    """Gives the records of one input."""

    input: Input


class Map(Node, frozen=True):
    """Gives the pairs that a mapper makes of its source's."""

    mapper: Mapper
    may_split: bool  # Several tasks may share what one earlier task has made.
    by_file: bool = False  # The pairs of each input file stay apart.
    notes_origins: bool = False  # It reports the columns that its pairs are made from.
    column_origins: dict[str, bytes] | None = None  # the same, from the job that persisted its input
    may_be_cut: bool = False  # Its mapper cannot tell where its input is divided among tasks.
    is_helped: bool = False  # The maps that are piped into it run in helper processes, beside it.
    lends_values: bool = False  # A value that it emits as it got it needs no copy.
    fields: frozenset[str] | None = None  # For a dataset: the only fields that its records need, if known.


class Union(Node, frozen=True):
    """Gives the pairs of all its sources, one after another."""


class Shuffle(Node, frozen=True):
    """Sends each pair to its key's partition. Only a `Reduce` reads it."""

    partitioner: Sorted | Callable[[Any], str | int] | None
    sort_key: By | None
    combiner: Reducer | None
    # What map tasks fold the values with: a built-in reducer, or a summary for another.
    folded: BuiltIn | None
    partitions: TaskCount | None  # None until a rule has chosen them
    # These are for a dataset's `Sorted()` shuffles.
    is_reversed: bool = False
    has_random_keys: bool = False  # They come from a `Position`, so are even without being sampled.
    first: int | None = None  # Only so many of the pairs that sort first are needed.

    @property
    def name_of(self) -> Callable[[Any], str | int] | None:
        """The partitioner, if it is a function that names parts, and otherwise None."""
        return self.partitioner if callable(self.partitioner) else None

    @property
    def is_sampled(self) -> bool:
        """Whether its keys are sampled, to give each partition a range. A single one needs no range."""
        has_several = self.partitions is not None and self.partitions.most > 1
        return isinstance(self.partitioner, Sorted) and has_several and not self.has_random_keys


class Reduce(Node, frozen=True):
    """Gives the pairs that a reducer makes of a shuffle's groups."""

    reducer: Reducer
    sort_values: bool | By

    @property
    def sees_partitions(self) -> bool:
        """Whether its reducer is told where a partition begins or ends."""
        return overrides(self.reducer, "setup") or overrides(self.reducer, "teardown")

    @property
    def only_sorts(self) -> bool:
        """Whether it passes every pair on, as a step with no reducer of its own does."""
        return type(self.reducer) is Reducer and not overrides(self.reducer, "reduce")


class Iteration(Protocol):
    """A computation that adds stages of its own until it is done, such as a graph job."""

    @property
    def code(self) -> object:
        """The user's object that it runs."""

    def lower(self, lowering: Any, node: NodeId, tail: Any) -> Any:
        """Add its stages, and return the last. The types are in `lowering/`, which imports this module."""


class Iterate(Node, frozen=True):
    """Gives the pairs that a loop ends with."""

    loop: Iteration


class Materialize(Node, frozen=True):
    """Stores its source's pairs in blocks, for later stages to read."""

    reason: str = ""  # why it is not a `Pipe`


class Pipe(Node, frozen=True):
    """Hands its source's pairs to its one reader in the same task.

    Where the source has fewer tasks than the reader has slots, it stores them after all, to share them out.
    """


class Tabulate(Node, frozen=True):
    """Stores its source's pairs as tables, all with the same columns and types."""

    layout: "Parquet"  # says how pairs become columns
    columns: Sequence[str] | None  # the columns that the next mapper gets, or None for all


class Position(Node, frozen=True):
    """Stores its source's pairs, and gives them with their positions as keys, from 0."""

    seed: int | None  # With one, each key is instead a random number that follows from the position.
    stop: int | None  # No pair is needed from this position on.


class Index(Node, frozen=True):
    """Stores its source's pairs by key, for the joins that have it as a side input."""

    buckets: int = 1


class Match(Node, frozen=True):
    """Stores the left side of a join, and brings each of its tasks the matches that it needs."""

    index: NodeId
    least_bytes: int  # If the index turns out smaller than this, each task takes all of it instead.


class Write(Node, frozen=True):
    """Writes its source's pairs as the parts of one output."""

    config: MapReduce
    writer: Writer
    # If given, the pairs are stored first and then gathered into so many parts. Else each task writes one.
    gathers: TaskCount | None = None
    # Tasks may keep a copy of a small part's pairs, from which the commit writes one joined part. It either
    # puts the copies end to end ("in order"), or merges them by key ("by group").
    copying: Literal["in order", "by group"] | None = None


_N = TypeVar("_N", bound=Node)


class Graph(Struct, frozen=True, dict=True):
    """All of a job's nodes. A node's id is its place here, and it comes after those that it reads."""

    nodes: tuple[Node, ...]
    may_fuse: bool = True
    may_compile: bool = True

    def __getitem__(self, node: NodeId) -> Node:
        return self.nodes[node]

    def each(self, kind: type[_N]) -> Iterator[tuple[NodeId, _N]]:
        """Yield the nodes of one kind, in order."""
        return ((number, node) for number, node in enumerate(self.nodes) if isinstance(node, kind))

    def replacing(self, changed: Mapping[NodeId, Node]) -> "Graph":
        """Return a graph that has other nodes in some places."""
        nodes = tuple(changed.get(number, node) for number, node in enumerate(self.nodes))
        return Graph(nodes, self.may_fuse, self.may_compile)

    def readers(self, node: NodeId) -> list[NodeId]:
        """Return the nodes that have this one as a source."""
        return self._readers[node]

    def maker(self, node: NodeId) -> Node:
        """Return the node that has made this one's pairs, which is another if it only passes them on."""
        while isinstance(self[node], Materialize | Pipe):
            node = self[node].source
        return self[node]

    def has_names(self, node: NodeId) -> bool:
        """Return whether a node's pairs are filed under names: a partitioner's, or their input files'."""
        maker = self.maker(node)
        if isinstance(maker, Reduce):
            return cast(Shuffle, self[maker.source]).name_of is not None
        return any(cast(Map, self[each]).by_file for each in self.maps_of(node))

    def maps_of(self, node: NodeId) -> list[NodeId]:
        """Return this node if it is a `Map`, the maps that it unites, or else none."""
        if isinstance(self[node], Materialize | Pipe):
            return self.maps_of(self[node].source)
        if isinstance(self[node], Union):
            return [each for source in self[node].sources for each in self.maps_of(source)]
        return [node] if isinstance(self[node], Map) else []

    def leading_to(self, ends: Iterable[NodeId]) -> set[NodeId]:
        """Return these nodes, and all that they follow from."""
        found = set(ends)
        for number in reversed(range(len(self.nodes))):
            if number in found:
                found.update(self[number].sources, self[number].step.sides.values())
        return found

    def before_loops(self) -> set[NodeId]:
        """Return the nodes that some loop follows from. A checkpoint must know their numbers of tasks."""
        return self.leading_to(number for number, _ in self.each(Iterate))

    @cached_property
    def _readers(self) -> dict[NodeId, list[NodeId]]:
        readers = defaultdict[NodeId, list[NodeId]](list)
        for number, node in enumerate(self.nodes):
            for source in node.sources:
                readers[source].append(number)
        return readers
