"""Adds the stages of a graph's nodes to the plan.

It starts at each node that stores or writes pairs, and works backwards. A `Tail` collects the maps that are
piped together, until it comes to a node that begins a task.
"""

import dataclasses
from functools import partial
from typing import cast

from msgspec.structs import replace

from framework.plan import Read, Task
from mapreduce.config import BatchMapper
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.lowering import joins, positions, shuffles, writes
from mapreduce.planning.lowering.stages import Stages
from mapreduce.planning.lowering.tasks import Added, Fed, Folders, Head, Tail, names_of, ways_to_share
from mapreduce.planning.nodes import (
    Graph,
    Index,
    Iterate,
    Map,
    Match,
    Materialize,
    NodeId,
    Pipe,
    Position,
    Reduce,
    Scan,
    Shuffle,
    Tabulate,
    Union,
    Write,
)
from mapreduce.planning.task_counts import ONE_TASK, TaskCount
from mapreduce.tasks.feeds.files import FileFeed
from mapreduce.tasks.feeds.line_numbers import CountLines, NumberLines
from mapreduce.tasks.feeds.positions import PositionFeed
from mapreduce.tasks.feeds.steps import StepFeed
from mapreduce.tasks.feeds.stretch import Feed
from mapreduce.tasks.joins.matching import MatchedFeed
from mapreduce.tasks.map_task import MapTask
from mapreduce.tasks.output.commit import CommitParts, Destination
from mapreduce.tasks.sinks.materializing import Materializing

LEAST_TURN_RECORDS, TURNS_PER_BATCH = 4, 8  # Several helpers then work on even the first batch.


class Lowering(Stages):
    """Turns one graph of nodes into stages."""

    def __init__(self, graph: Graph, builder: PlanBuilder, folders: Folders) -> None:
        super().__init__(graph, builder, folders)
        self._shuffled: dict[NodeId, shuffles.Shuffled] = {}
        self._agreed: dict[NodeId, str] = {}  # for each `Tabulate`, the stage that agrees on its types
        self._numbered: dict[NodeId, dict[str, PositionFeed]] = {}  # for each `Position`, by stored stage

    def run(self) -> None:
        """Add all stages, and last the one that commits every output."""
        destinations: list[Destination] = []
        for number, node in enumerate(self.graph.nodes):
            match node:
                case Materialize():
                    self.stored[number] = self.into(node.source, Tail(Materializing(), number))
                case Tabulate():
                    self._tabulate(number, node)
                case Shuffle():
                    self._shuffled[number] = shuffles.lower_shuffle(self, number, node)
                case Position():
                    self._numbered[number] = positions.lower_position(self, number, node)
                case Index():
                    self.indexed[number] = joins.lower_index(self, number, node)
                case Map() if isinstance(match := self.graph[node.source], Match):
                    self._match(number, node, match)  # Only now is the other side sure to be indexed.
                case Write():
                    destinations.append(writes.lower_write(self, number, node))
        destinations += (writes.lower_bad_records(self, *folder) for folder in self.folders.bad_records)
        allowances = tuple(step.allowance for step in dict.fromkeys(node.step for node in self.graph.nodes))
        stages = [stage for destination in destinations for stage in destination.stages]
        self.add_minor(
            "commit",
            CommitParts(tuple(destinations), (*allowances, *joins.checks_of(self.graph))),
            reads=stages,
        )

    def into(self, number: NodeId, tail: Tail) -> list[Added]:
        """Add the stages that give a node's pairs to a tail, and return those that end in its sink."""
        match node := self.graph[number]:
            case Pipe():
                return self.into(node.source, tail)
            case Union():
                return [added for source in node.sources for added in self.into(source, tail)]
            case Map() if isinstance(self.graph[node.source], Pipe):
                return self.into(node.source, replace(tail, maps=(number, *tail.maps)))
            case Map():
                return self._map(number, self.feeds(number, may_split=node.may_split), tail)
            case Reduce():
                return self._with_tail(shuffles.reduce_head(self, number, self._shuffled[node.source]), tail)
            case Iterate():
                return [node.loop.lower(self, number, tail)]
            case _:  # The node's pairs are stored already, so they are only copied.
                kind = "write" if tail.node in self.outputs else "copy"
                return [self.copy(number, stored, tail, kind) for stored in self.stored[number]]

    def feeds(self, reader: NodeId, *, may_split: bool) -> list[Fed]:
        """Return the feeds from which a node gets its source's records, one for each stage."""
        node = self.graph[reader]
        source = self.graph[node.source]
        if isinstance(source, Scan):
            return [self._read(source)]
        return [self._fed(reader, stored, may_split=may_split) for stored in self.stored[node.source]]

    def _map(self, number: NodeId, feeds: list[Fed], tail: Tail) -> list[Added]:
        """Add the stages that run a `Map` on each of its feeds, and return those that end in the sink."""
        node = cast(Map, self.graph[number])
        mapping = self._mapping(number, is_fused=False)
        sides = self.side_files(node.step).stages()
        added = []
        for fed in feeds:
            body = partial(MapTask, self._for_helpers(fed.feed, tail), mapping, by_file=node.by_file)
            head = Head("map", number, body, fed.count, fed.tasks, (*fed.reads, *sides), (node.mapper,))
            added += self._with_tail(head, tail)
        return added

    def _for_helpers(self, feed: Feed, tail: Tail) -> Feed:
        """Return a feed that deals its records out, if one of the tail's maps has helpers."""
        helped = next((node for each in tail.maps if (node := cast(Map, self.graph[each])).is_helped), None)
        if not helped:
            return feed
        from mapreduce.tasks.overlap.dealing import Dealt

        batch_size = helped.mapper.batch_size if isinstance(helped.mapper, BatchMapper) else 1
        turn_records = max(LEAST_TURN_RECORDS, batch_size // TURNS_PER_BATCH)
        return Dealt(feed, turn_records, has_whole_files=isinstance(feed, FileFeed) and feed.has_whole_files)

    def _with_tail(self, head: Head, tail: Tail) -> list[Added]:
        """Add a head with its tail's maps fused to it, unless that would leave slots idle.

        The number of its tasks may be known only when the job runs. Then both ways are planned, and the
        stages of one of them get no tasks.
        """
        maps = [cast(Map, self.graph[number]) for number in tail.maps]
        slots = max((node.step.slots for node in maps if node.may_split), default=1)
        # `apart` counts the tasks where they are too few to fuse, and `together` where they are enough.
        apart = head.count.changed(lambda tasks: tasks if ways_to_share(tasks, slots) > 1 else 0)
        if not apart.most or any(node.is_helped for node in maps):
            return [self.stage(head, tail)]
        # The maps before the first that would gain from more tasks stay with the head.
        cut = [node.may_split for node in maps].index(True)
        storing = Tail(Materializing(), maps[cut].source, tail.maps[:cut])
        fed = self._fed(tail.maps[cut], self.stage(replace(head, count=apart), storing), may_split=True)
        added = self._map(tail.maps[cut], [fed], replace(tail, maps=tail.maps[cut + 1 :]))
        together = head.count.changed(lambda tasks: 0 if ways_to_share(tasks, slots) > 1 else tasks)
        if together.most:
            added.append(
                self.stage(
                    replace(head, count=together), tail, name=self.builder.reserve(f"fused {head.kind}")
                )
            )
        return added

    def _read(self, node: Scan) -> Fed:
        """Return the feed of an input, after adding the stages that survey its divided files."""
        feed, tasks = node.input.feed, node.input.tasks
        if not node.input.surveys:
            return Fed(feed, TaskCount.fixed(len(tasks)), tasks, ())
        add = partial(self.add_minor, step=node.step.name, is_cached=node.step.is_cached)
        surveyed = add("count lines", CountLines(feed), node.input.surveys)
        settled = add("number lines", NumberLines(feed, surveyed), reads=[surveyed])
        self.builder.reuse.keeping.surveys.add(settled)
        feed = dataclasses.replace(feed, settled=settled)
        return Fed(feed, TaskCount.fixed(len(tasks)), tasks, (Read(settled),))

    def _fed(self, reader: NodeId, stored: Added, *, may_split: bool) -> Fed:
        """Return the feed with which a node reads one stage's blocks."""
        node = self.graph[reader]
        slots = node.step.slots if may_split else 1
        count = stored.count.changed(lambda tasks: tasks * ways_to_share(tasks, slots))
        tasks, aligned = (Task(),) * count.most, Read(stored.name, aligned=True)
        if isinstance(match := self.graph[node.source], Match) and (
            right := self.asked.get((match.step.number, match.index))
        ):
            return Fed(MatchedFeed(stored.name, right), count, tasks, (aligned,))
        if node.source in self._numbered:
            numbering = self._numbered[node.source][stored.name]
            return Fed(numbering, count, tasks, (aligned, Read(numbering.numbered)))
        if node.source not in self._agreed:  # It has stored pairs, and not tables.
            return Fed(StepFeed(stored.name), count, tasks, (aligned,))
        from mapreduce.planning.tables import table_feed

        agreed = self._agreed[node.source]
        columns = cast(Tabulate, self.graph[node.source]).columns
        feed = table_feed(columns, stored.name, agreed, node.step.budget_bytes)
        return Fed(feed, count, tasks, (aligned, Read(agreed)))

    def _match(self, number: NodeId, probe: Map, node: Match) -> None:
        """Add the stages that store a join's left side, and bring each task of the join its matches."""
        self.stored[probe.source] = self.into(node.source, Tail(Materializing(), probe.source))
        feeds = self.feeds(number, may_split=probe.may_split)
        self.asked[node.step.number, node.index] = joins.lower_match(self, node, feeds)

    def _tabulate(self, number: NodeId, node: Tabulate) -> None:
        """Add the stages that store a node's pairs as tables, and one that agrees on their types."""
        from mapreduce.tasks.sinks.tables import AgreeOnTypes, Tabulating

        sink = Tabulating(node.layout, self.graph[node.source].step.origins)
        self.stored[number] = self.into(node.source, Tail(sink, number))
        stages = names_of(self.stored[number])
        key_column = node.layout.key if isinstance(node.layout.key, str) else None
        body = AgreeOnTypes(stages, key_column)
        self._agreed[number] = self.add(node.step, "types", body, ONE_TASK, reads=stages, role="minor").name
