"""The feed that gives a TableMapper the tables that `sinks/tables.py` has made of an earlier step's pairs."""

from collections.abc import Iterator
from typing import Any

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.formats.base.reader import Batch
from mapreduce.frozen import frozen
from mapreduce.tasks.feeds.steps import share_of_frames
from mapreduce.tasks.feeds.stretch import Reject, Stretch


@frozen
class TableFeed:
    """Reads a stage's tables, each with the columns and types that all of them have agreed on."""

    stage: str
    agreed: str  # the stage that has their schema
    columns: tuple[str, ...] | None  # the columns that the mapper asks for, or None for all
    most_bytes: int  # Stored tables are joined into one until they reach this size.

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        yield Stretch(None, self._batches(task))

    def _batches(self, task: TaskContext) -> Iterator[Batch]:
        from mapreduce.formats.arrow.staging import table_in

        (schema,) = task.frames(self.agreed)
        tables: list[Any] = []
        held_bytes = 0
        for frame in share_of_frames(self.stage, task):
            tables.append(self._chosen_columns(table_in(frame, schema)))
            held_bytes += len(frame)
            if held_bytes >= self.most_bytes:
                task.begin(held_bytes)
                yield _batch_of(tables)
                tables, held_bytes = [], 0
        if tables:
            task.begin(held_bytes)
            yield _batch_of(tables)

    def _chosen_columns(self, table: Any) -> Any:
        if self.columns is None:
            return table
        for name in self.columns:
            if name not in table.column_names:
                raise TaskError(
                    f"Job failed in map_table: its input has no column {name!r}, only {table.column_names}."
                )
        return table.select(self.columns)


def _batch_of(tables: list[Any]) -> Batch:
    import pyarrow

    table = pyarrow.concat_tables(tables).combine_chunks()

    def place(index: int) -> str:
        return f"the row {short_repr(table.slice(index, 1).to_pylist()[0])}"

    return Batch([(None, table)], place)
