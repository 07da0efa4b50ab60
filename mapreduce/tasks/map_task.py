"""The map task: a feed, a mapper and a sink."""

from typing import cast

from framework.executor.context import TaskContext
from mapreduce.frozen import frozen
from mapreduce.tasks.feeds.stretch import Feed, FeedByFile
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
        if not self.by_file:
            self.sink.consume(self.mapping.over(self.feed, task), task)
            return
        for name, feed in cast(FeedByFile, self.feed).by_file(task):
            producer = self.mapping.over(feed, task)
            producer.name = name
            self.sink.consume(producer, task)
