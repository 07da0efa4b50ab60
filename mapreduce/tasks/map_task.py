"""The map task: a feed, a mapper and a sink."""

from dataclasses import replace

from framework.executor.context import TaskContext
from mapreduce.frozen import frozen
from mapreduce.tasks.feeds.files import FileFeed
from mapreduce.tasks.feeds.stretch import Feed
from mapreduce.tasks.operators.mapping import MapperSpec
from mapreduce.tasks.sinks.sink import Sink


@frozen
class MapTask:
    """Maps all of a feed's records into a sink."""

    feed: Feed
    mapping: MapperSpec
    sink: Sink
    by_file: bool = False  # The sink gets each split's pairs separately, under the name of its file.

    def __call__(self, task: TaskContext) -> None:
        if not (self.by_file and isinstance(self.feed, FileFeed)):
            self.sink.consume(self.mapping.over(self.feed, task), task)
            return
        for split in self.feed.splits(task):
            producer = self.mapping.over(replace(self.feed, only=split), task)
            producer.name = split.file.name
            self.sink.consume(producer, task)
