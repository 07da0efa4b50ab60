"""Makes tables of a step's pairs, for a TableMapper that follows.

A column's type must not depend on which rows happen to share a table, or `7 / 2` would have two answers. So
each task first stores its tables as they come, and one task then agrees on the types for all.
"""

from typing import TYPE_CHECKING

from framework.executor.context import TaskContext
from mapreduce.frozen import frozen
from mapreduce.tasks.output.batching import WriterBatches, using_origins
from mapreduce.tasks.producer import Producer

if TYPE_CHECKING:
    from mapreduce.formats.parquet import Parquet

TABLES, SCHEMAS = range(2)


@frozen
class Tabulating:
    """A sink that stores the pairs as tables."""

    layout: "Parquet"  # which names the columns
    step: int  # the step whose map tasks have noted the origins of these pairs' columns

    def consume(self, producer: Producer, task: TaskContext) -> None:
        from mapreduce.formats.arrow.staging import tables_of

        batches, last_schema = WriterBatches(producer, self.layout), b""
        with batches.naming_the_record(), using_origins(self.step, task):
            for frame, schema in tables_of(iter(batches), self.layout):
                task.blocks.append(TABLES, frame)
                if schema != last_schema:
                    task.blocks.append(SCHEMAS, schema)
                    last_schema = schema


@frozen
class AgreeOnTypes:
    """The one task that finds a schema for the tables of all these stages."""

    stages: tuple[str, ...]
    key_column: str | None  # It is left out if every key is None.

    def __call__(self, task: TaskContext) -> None:
        from mapreduce.formats.arrow.staging import agreed_schema

        schemas = (frame for stage in self.stages for frame in task.frames(stage, SCHEMAS))
        task.blocks.append(0, agreed_schema(schemas, self.key_column))
