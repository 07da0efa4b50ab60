"""Before the commit: makes the parts of a table agree, so that other programs read the folder as one.

A `Staged` is a part that waits for the commit, and its `table` says what is known of its columns. An
**agreement** holds the columns and types that all Parquet parts are to have.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

from msgspec.structs import replace

from framework.errors import ScratchDamaged
from framework.executor.context import TaskContext
from framework.executor.spools import Spool
from mapreduce.storage.commits import Siblings
from mapreduce.storage.manifest import digest_of
from mapreduce.storage.output import Output
from mapreduce.tasks.output.parts import Staged, write_staged

if TYPE_CHECKING:
    from mapreduce.formats.parquet.writing import Agreement


def as_one_table(staged: list[Staged], output: Output, task: TaskContext) -> tuple[list[Staged], bytes]:
    """Return parts that all have the same columns, and for Parquet a file with those and no rows."""
    # An empty part cannot know its columns, and DuckDB and pandas would refuse the folder for it.
    # So it goes, unless it stands for an input file. Then it gets the columns of the others.
    staged = [part for part in staged if part.records or part.path] or staged[:1]
    with_rows = [part for part in staged if part.records]
    tables = [part.table for part in with_rows or staged if part.table]
    # Formats such as CSV have no schema, so only the empty parts need mending: they get the others' header.
    if not (typed := [table for table in tables if table.schema]):
        header = tables[0].header if tables else b""
        return [
            _emptied(part, header, output, task)
            if not part.records and part.table and part.table.header != header
            else part
            for part in staged
        ], b""
    from mapreduce.formats.parquet.writing import Agreement

    agreement = Agreement.among(typed)
    return [_agreeing(part, agreement, output, task) for part in staged], b"" if typed[
        0
    ].is_ipc else agreement.empty_file()


def with_columns_of(
    siblings: Siblings, staged: list[Staged], output: Output, task: TaskContext
) -> list[Staged]:
    """Give Parquet parts the columns of the table that they are to join."""
    from mapreduce.formats.parquet.writing import TableAgreement

    tables = [part.table for part in staged if part.table and part.records]
    agreement = TableAgreement(siblings, tables, output.name)
    return [_agreeing(part, agreement, output, task) for part in staged]


def _agreeing(part: Staged, agreement: Agreement, output: Output, task: TaskContext) -> Staged:
    """Return the part, written again with the agreed columns if it does not have them."""
    if not (table := part.table) or agreement.holds_for(table):
        return part
    if not part.records:
        return _emptied(part, agreement.empty_file(is_ipc=table.is_ipc), output, task)
    with _checked_copy(part, output, task) as copy:
        part = _restaged(part, lambda stream: agreement.rewrite(table, copy, stream), output, task)
    return replace(part, table=agreement.table_like(table))


def _emptied(part: Staged, content: bytes, output: Output, task: TaskContext) -> Staged:
    return _restaged(part, lambda stream: stream.write(content), output, task)


def _restaged(part: Staged, write: Callable[[BinaryIO], object], output: Output, task: TaskContext) -> Staged:
    """Stage a new file for a part, with the bytes that `write` gives, and return the part with that file."""

    def fill(stream: BinaryIO) -> int:
        write(stream)
        return part.records

    new = write_staged(output, part.label, fill, task, part.compression)
    return replace(part, file=new.file, size_bytes=new.size_bytes, xxh3=new.xxh3)


def _checked_copy(part: Staged, output: Output, task: TaskContext) -> BinaryIO:
    """Copy a staged part, since Parquet is read from its end and the output's stream may not seek."""
    with output.open(part.file, task) as original, Spool(task.spills, "part") as spool:
        shutil.copyfileobj(original, spool)
        copy = spool.reader()
    # The rewritten part gets a new checksum, which would vouch for any damage in this one.
    if digest_of(copy) != part.xxh3:
        copy.close()
        raise ScratchDamaged(f"a part that waits in {output.name} has been changed or damaged")
    return copy
