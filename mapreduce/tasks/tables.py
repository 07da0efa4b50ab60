"""Before the commit: makes the parts of a table agree, so that other programs read the folder as one."""

import shutil
from typing import BinaryIO

from framework.executor.context import TaskContext
from mapreduce.formats.writer import Table
from mapreduce.storage.output import Output
from mapreduce.tasks.parts import Staged, write_staged


def as_one_table(staged: list[Staged], output: Output, task: TaskContext) -> list[Staged]:
    # An empty part cannot know its columns, and DuckDB and pandas would refuse the folder for it.
    staged = [part for part in staged if part.records] or staged[:1]
    typed = [part.table for part in staged if part.table and part.table.schema]
    if len(set(typed)) < 2:
        return staged
    from mapreduce.formats.parquet.writing import Agreement

    agreement, copy = Agreement(typed), task.scratch / "part"

    def rewritten(part: Staged, table: Table) -> Staged:
        def fill(stream: BinaryIO) -> int:
            agreement.rewrite(table, copy, stream)
            return part.records

        with output.open(part.file, task) as original, copy.open("wb") as file:
            shutil.copyfileobj(original, file)  # Parquet is read from its end, and this stream may not seek
        return write_staged(output, part.label, fill, task)

    return [
        rewritten(part, part.table) if part.table and not agreement.holds_for(part.table) else part
        for part in staged
    ]
