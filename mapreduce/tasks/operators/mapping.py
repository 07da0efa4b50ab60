"""One step's mapper, with all that a task needs in order to run it over any feed.

**Origins** are the Arrow columns that a step's pairs were made from. They are noted so that a table writer
can keep their names and types.
"""

from collections.abc import Iterator
from functools import partial

from framework.executor.context import TaskContext
from mapreduce.config import BatchMapper, Mapper, TableMapper, overrides
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns.origins import EMPTY_COPY, VALUE, Origins
from mapreduce.frozen import frozen
from mapreduce.tasks.calling.process_setup import set_up
from mapreduce.tasks.debugging.trial import FirstRecords, FirstRows
from mapreduce.tasks.feeds.preparing import parsed, sampled
from mapreduce.tasks.feeds.stretch import Feed, Reading, Reject, Stretch
from mapreduce.tasks.operators.base import MapOperator, MapSettings
from mapreduce.tasks.operators.regrouping import Regrouped
from mapreduce.tasks.operators.rows import RowOperator
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.reuse.watch import sampling_watches
from mapreduce.tasks.wrappers.records import Passing


@frozen
class MapperSpec:
    """A mapper and its settings."""

    mapper: Mapper
    role: str  # tells it from the job's other mappers, for `setup_process`
    settings: MapSettings
    limit: int | None = None  # of a trial: the most records that it is to get

    def over(self, feed: Feed, task: TaskContext) -> Producer:
        """Return the pairs that the mapper makes of a feed's records."""
        mapper = set_up(self.mapper, self.role, task, self.settings.side_files, self.settings.call)
        reading: Reading = partial(self._prepared, mapper, feed, task)
        if self.limit:
            first = FirstRows if isinstance(mapper, TableMapper) else FirstRecords
            reading = first(self.limit, reading, task.stats).stretches
        operator = _operator_for(mapper, self.settings)(mapper, reading, self.settings, task)
        return Regrouped(operator, mapper, task) if overrides(mapper, "groupby") else operator

    def _prepared(self, mapper: Mapper, feed: Feed, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        """Yield the feed's stretches, with the records as the mapper is to get them."""
        origins = self.settings.origins(task)
        for number, stretch in enumerate(feed.stretches(task, reject)):
            stretch = stretch._replace(batches=_noting_origins(stretch.batches, mapper, origins))
            if overrides(mapper, "parse"):
                stretch = stretch._replace(batches=parsed(stretch, mapper, task), wants=None)
            # A chain would pass by whatever stands between the steps' functions.
            if self.limit or overrides(mapper, "parse") or overrides(mapper, "groupby"):
                stretch = stretch._replace(earlier=None)
            if number == 0:
                # The reuse of tasks looks in a task's first record for the names of files.
                for watch in sampling_watches():
                    stretch = stretch._replace(batches=sampled(stretch.batches, watch))
            yield stretch


def _operator_for(mapper: Mapper, settings: MapSettings) -> type[MapOperator]:
    if settings.calls:
        from mapreduce.tasks.operators.concurrent import ConcurrentOperator

        return ConcurrentOperator
    if isinstance(mapper, TableMapper):
        from mapreduce.tasks.operators.tables import TableOperator

        return TableOperator
    if isinstance(mapper, BatchMapper):
        from mapreduce.tasks.operators.batches import BatchOperator

        return BatchOperator
    return RowOperator


def _noting_origins(batches: Iterator[Batch], mapper: Mapper, origins: Origins | None) -> Iterator[Batch]:
    """Pass on the batches, and note in `origins` the Arrow columns that they were read from.

    A batch that only gives the columns of a file with no rows is not passed on.
    """
    for batch in batches:
        if batch.table is not None and not len(batch.table):
            # The output of a plain copy can then have these columns even if it has no rows.
            if origins and _changes_nothing(mapper):
                origins.add({(EMPTY_COPY, "schema"): bytes(batch.table.schema.serialize())})
            continue
        # For a TableMapper, it is the columns of its results that count.
        if origins and not isinstance(mapper, TableMapper):
            origins.add({(VALUE, "name"): b""})  # This mapper's values are no column of a table.
            if batch.table is not None:
                from mapreduce.formats.parquet.originals import columns_of

                origins.add(columns_of(batch.table))
        yield batch


def _changes_nothing(mapper: Mapper) -> bool:
    """Return whether the mapper is a default one, which passes its input on as it is."""
    if isinstance(mapper, TableMapper):
        return mapper.key is None and not overrides(mapper, "map_table", TableMapper)
    return type(mapper) in (Mapper, Passing)
