"""Before the commit: makes the parts of a table agree, so that other programs read the folder as one."""

import shutil
from collections.abc import Callable
from typing import BinaryIO

from msgspec.structs import replace

from framework.executor.context import TaskContext
from mapreduce.formats.writer import Table
from mapreduce.storage.output import Output
from mapreduce.tasks.output.parts import Staged, write_staged


def as_one_table(staged: list[Staged], output: Output, task: TaskContext) -> tuple[list[Staged], bytes]:
    """Also returns a file with their columns and no rows, if they are Parquet."""
    # An empty part cannot know its columns, and DuckDB and pandas would refuse the folder for it.
    # So it goes, unless it stands for an input file. Then it gets the columns of the others.
    staged = [part for part in staged if part.records or part.path] or staged[:1]
    tables = [part.table for part in [p for p in staged if p.records] or staged if part.table]

    def restaged(part: Staged, write: Callable[[BinaryIO], object]) -> Staged:
        def fill(stream: BinaryIO) -> int:
            write(stream)
            return part.records

        new = write_staged(output, part.label, fill, task, part.compression)
        return replace(part, file=new.file, size_bytes=new.size_bytes, xxh3=new.xxh3)

    def emptied(part: Staged, content: bytes) -> Staged:
        return restaged(part, lambda stream: stream.write(content))

    if not (typed := [table for table in tables if table.schema]):
        header = tables[0].header if tables else b""
        return [
            emptied(part, header) if not part.records and part.table and part.table.header != header else part
            for part in staged
        ], b""
    from mapreduce.formats.parquet.writing import Agreement

    agreement, copy = Agreement(typed), task.scratch / "part"
    empty = agreement.empty_file()

    def rewritten(part: Staged, table: Table) -> Staged:
        if not part.records:
            return emptied(part, empty)
        with output.open(part.file, task) as original, copy.open("wb") as file:
            shutil.copyfileobj(original, file)  # Parquet is read from its end, and this stream may not seek
        return restaged(part, lambda stream: agreement.rewrite(table, copy, stream))

    return [
        rewritten(part, part.table) if part.table and not agreement.holds_for(part.table) else part
        for part in staged
    ], empty
