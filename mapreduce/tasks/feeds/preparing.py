"""What happens to records between a feed and an operator: `parse`, and the sample for the reuse of tasks."""

from collections.abc import Iterable, Iterator
from itertools import islice
from operator import length_hint
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.config import Mapper
from mapreduce.core.native import Peekable
from mapreduce.errors import in_file
from mapreduce.formats.base.reader import Batch, lazy_batches
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.feeds.stretch import Stretch
from mapreduce.tasks.reuse.watch import Watch


def parsed(stretch: Stretch, mapper: Mapper, task: TaskContext) -> Iterator[Batch]:
    """Yield the records that the mapper's own `parse` makes of a stretch's values."""
    last = _Place(None, 0)

    def lines() -> Iterator[Any]:
        for batch in stretch.batches:
            last.batch = batch
            for index, (_, line) in enumerate(batch.records):
                last.index = index
                yield line

    def records() -> Iterator[Any]:
        with user_code("parse", lambda: in_file(stretch.path, str(last)), task):
            yield from mapper.parse(lines())

    yield from lazy_batches(records(), lambda _: _Place(last.batch, last.index))


class _Place:
    """Where a line is that `parse` has taken. It is put into words only for an error."""

    def __init__(self, batch: Batch | None, index: int) -> None:
        self.batch, self.index = batch, index

    def __str__(self) -> str:
        return self.batch.place(self.index) if self.batch else ""


def sampled(batches: Iterable[Batch], watch: Watch) -> Iterator[Batch]:
    """Pass on the batches, and show the first record to the watch.

    The watch looks in it for the names of files, which compiled code could open unseen.
    """

    def showing(records: Iterator[Any]) -> Iterator[Any]:
        for first in islice(records, 1):
            watch.sample(first[1])
            yield first
        yield from records

    batches = iter(batches)
    for batch in islice(batches, 1):
        if isinstance(batch.records, Peekable):
            if first := batch.records.first():
                watch.sample(first[1])
        elif not isinstance(batch.records, list):
            length = batch.length or length_hint(batch.records)
            batch = batch._replace(records=showing(iter(batch.records)), length=length)
        elif batch.records:
            watch.sample(batch.records[0][1])
        yield batch
    yield from batches
