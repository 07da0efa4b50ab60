"""The two stages that tell each split of a divided file what it needs of the others, such as its first line.

They run before the map. `CountLines` surveys each split, and `NumberLines` **settles** them: it completes
each split from the surveys of its whole file.
"""

from itertools import groupby
from typing import Any

from msgspec.structs import replace

from framework.executor.context import TaskContext
from mapreduce.core.pickling import dumps, loads
from mapreduce.formats.streams.source import LARGE_CHUNK_BYTES, Source, Split
from mapreduce.frozen import frozen
from mapreduce.tasks.arguments import Arguments
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.feeds.files import FileFeed
from mapreduce.tasks.feeds.shares import estimate_plain_bytes


def _ignore(place: str, reason: str) -> None:
    """Pass over a bad record. The map task will meet it too, and knows its line number."""


@frozen
class Surveyed(Arguments):
    """The splits that a task surveys, each with the number of the map task that will read it."""

    splits: list[tuple[int, Split]]


@frozen
class CountLines:
    """Surveys some splits of divided files, as by counting their lines."""

    feed: FileFeed

    def __call__(self, task: TaskContext) -> None:
        for map_task, split in Surveyed.of(task).splits:
            with self.feed.open(split, task, _ignore) as source:
                source.chunk_bytes = LARGE_CHUNK_BYTES
                task.blocks.append(0, dumps((map_task, split, self._survey(source))))

    def _survey(self, source: Source) -> Any:
        """Return what the reader finds in a split, or None if the file is skipped or cannot be divided.

        For a compressed file that tasks share, the first split gives an estimate of its decompressed size.
        """
        if self.feed.is_skipped(source):
            return None
        if self.feed.can_share(source.split.file):
            return None if source.split.start else estimate_plain_bytes(source)
        return None if self.feed.is_indivisible(source) else self.feed.reader.survey(source)


@frozen
class NumberLines:
    """Settles the splits of all divided files. It gives each map task a block, so none reads every survey."""

    feed: FileFeed
    surveyed: str  # the stage of `CountLines`

    def __call__(self, task: TaskContext) -> None:
        found = map(loads, task.frames(self.surveyed))
        for file, rows in groupby(found, lambda row: row[1].file):
            map_tasks, splits, surveys = zip(*rows, strict=True)
            with user_code("the reader", file.name.__str__, task):
                settled = self._settle(list(splits), list(surveys))
            for map_task, split in zip(map_tasks, settled, strict=True):
                task.blocks.append(map_task, dumps(split))

    def _settle(self, splits: list[Split], surveys: list[Any]) -> list[Split]:
        """Return one file's splits, completed from their surveys.

        Each split of a shared compressed file gets the estimate of its size. Those of a file that cannot be
        divided after all, for which a survey is None, stay as they are.
        """
        if self.feed.can_share(splits[0].file):
            return [replace(split, plain_bytes=surveys[0]) for split in splits]
        return splits if None in surveys else self.feed.reader.settle(splits, surveys)
