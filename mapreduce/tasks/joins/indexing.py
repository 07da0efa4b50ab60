"""Stores one side of a join in buckets by key, and takes its census."""

from typing import Any, NamedTuple

from framework.executor.context import TaskContext
from mapreduce.core.leaves.datasets import Census
from mapreduce.core.pickling import dumps, loads
from mapreduce.frozen import frozen
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.sinks.blocks import BlockSender, Partitioner

TABLE_BYTES_PER_RECORD = 48  # about what a table takes besides the records' own bytes


class SideCensus(NamedTuple):
    """What is known of all the records of one side."""

    keys: dict[bytes, Any]  # one key of each kind
    names: tuple[Any, ...]  # of the fields that any record has
    records: int
    table_bytes: int  # what a table of them all would take


@frozen
class Indexing:
    """A sink that writes a block for each bucket, and after them one with its share of the census."""

    buckets: int
    budget_bytes: int

    def consume(self, producer: Producer, task: TaskContext) -> None:
        census = Census()
        sender = BlockSender(Partitioner(self.buckets), self.budget_bytes, task, on_frame=census.add)
        for _ in producer.fill(sender.writer):
            sender.send_if_full()
        sender.finish()
        table_bytes = sender.writer.emitted_bytes + TABLE_BYTES_PER_RECORD * sender.writer.pairs
        task.emitted_bytes += table_bytes
        task.blocks.append(
            self.buckets, dumps((census.keys, census.places, sender.writer.pairs, table_bytes))
        )


@frozen
class TakeCensus:
    """The one task that adds up what the indexing tasks have found."""

    stages: tuple[str, ...]
    buckets: int

    def __call__(self, task: TaskContext) -> None:
        keys: dict[bytes, Any] = {}
        places: dict[Any, int] = {}
        records = table_bytes = 0
        for stage in self.stages:
            for its_keys, its_places, its_records, its_bytes in map(loads, task.frames(stage, self.buckets)):
                keys = its_keys | keys
                places |= {name: min(place, places.get(name, place)) for name, place in its_places.items()}
                records += its_records
                table_bytes += its_bytes
        # Unlike the order in which they were met, this does not depend on how the input was divided.
        names = sorted(places, key=lambda name: (places[name], repr(name)))
        task.blocks.append(0, dumps(SideCensus(keys, tuple(names), records, table_bytes)))
