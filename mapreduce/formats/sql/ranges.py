"""Reads one range of a table or a query, in a task.

To the planner a database is one file. The split column's values are divided into **ranges** of about as many
rows, and each split of that file stands for a run of them.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import sqlalchemy
from sqlalchemy import URL, Connection, Select, make_url

from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch, Reader
from mapreduce.formats.sql.urls import connected, explained
from mapreduce.formats.streams.source import Source
from mapreduce.formats.values.dicts import dict_maker
from mapreduce.frozen import frozen
from mapreduce.storage.inputs import InputFile

FIRST_ROWS, MOST_ROWS = 16, 4096  # in a batch
BATCH_BYTES = 4 << 20
_PIECES = re.compile(
    r"""
    '[^']*' | "[^"]*" | \$(\w*)\$.*?\$\1\$  # strings and names
    | /\*.*?\*/ | (?P<comment>--[^\n]*)
    | :: | :(?P<name>\w*)
    """,
    re.DOTALL | re.VERBOSE,
)


class Rows(NamedTuple):
    """A table, or a query with its parameters."""

    text: str
    schema: str | None = None
    parameters: dict[str, Any] | None = None  # None for a table

    def as_table(self) -> Any:
        """Return what a statement can select from."""
        if self.parameters is None:
            return sqlalchemy.table(self.text, schema=self.schema)
        query = _PIECES.sub(self._for_sqlalchemy, self.text).rstrip().rstrip(";")
        return sqlalchemy.text(query).bindparams(**self.parameters).columns().subquery("rows")

    def _for_sqlalchemy(self, piece: re.Match[str]) -> str:
        """Escape every colon but a parameter's. SQLAlchemy would find parameters in strings too."""
        if piece["name"] in (self.parameters or ()):
            return f" {piece[0]} "
        return "" if piece["comment"] else piece[0].replace(":", r"\:")


def column(name: str) -> Any:
    return sqlalchemy.column(sqlalchemy.quoted_name(name, quote=True))


@frozen
class Ranges(Reader):
    """Reads the rows of a split's ranges in the order of `split_by`. Those with null come last of all."""

    rows: Rows
    names: list[str]
    split_by: str | None
    bounds: list[Any]  # where each range but the first begins
    is_sqlite: bool  # The file is a copy of the database. Otherwise it holds only the URL.
    snapshot: str | None = None

    unpack = False

    def splittable(self, file: InputFile, encoding: str) -> bool:
        return bool(self.bounds)

    def batches(self, source: Source) -> Iterator[Batch]:
        if self.is_sqlite:
            url = URL.create("sqlite", database=str(source.local_path()))
        else:
            url = make_url(source.stored.read().decode())
        names, first = source.wants.among(self.names), 0
        with explained(url, partial(_fail, source)), connected(url, self.snapshot) as connection:
            for statement in self._statements(source, names):
                fetch, count = self._fetcher(connection, statement), FIRST_ROWS
                while rows := fetch(count):
                    cells = rows if names else [()] * len(rows)
                    place = partial(self._place, source, names, cells, first)
                    yield Batch(_records(source, names, cells), place, len(rows))
                    first += len(rows)
                    count = min(MOST_ROWS, 4 * count, BATCH_BYTES // _size_of(rows[-1]) + 1)
        source.advance(source.split.end - source.split.start)

    def _fetcher(self, connection: Connection, statement: Select[Any]) -> Callable[[int], Sequence[Any]]:
        """Run a statement, and return what takes so many of its next rows."""
        # Its own cursor streams, and gives tuples, which cost less than SQLAlchemy's rows.
        if self.is_sqlite:
            return connection.execute(statement).cursor.fetchmany
        return connection.execute(statement, execution_options={"stream_results": True}).fetchmany

    def _statements(self, source: Source, names: list[str]) -> Iterator[Select[Any]]:
        """Yield the statements that give a split's rows. Their conditions leave no value out."""
        selected = [column(name) for name in names] or [sqlalchemy.literal_column("1")]
        every = sqlalchemy.select(*selected).select_from(self.rows.as_table())
        if self.split_by is None:
            yield every
            return
        split, count, key = source.split, len(self.bounds) + 1, column(self.split_by)
        start, stop = (count * end // (split.file.size_bytes or 1) for end in (split.start, split.end))
        conditions = [key.is_not(None)]
        if start > 0:
            conditions.append(key >= _bound(self.bounds[start - 1]))
        if stop < count and not split.whole:
            conditions.append(key < _bound(self.bounds[stop - 1]))
        if start < stop or split.whole:
            yield every.where(*conditions).order_by(key)
        if split.end == split.file.size_bytes:
            yield every.where(key.is_(None))

    def _place(self, source: Source, names: list[str], rows: Sequence[Any], first: int, index: int) -> str:
        row = dict(zip(names, rows[index], strict=True))
        if self.split_by in row:
            return located(f"where {self.split_by} is {row[self.split_by]!r:.100}", record=row)
        number = f"row {first + index + 1}" if source.split.whole else "a row"
        return located(f"{number}: {row!r:.200}", record=row)


def _records(source: Source, names: list[str], rows: Sequence[Any]) -> Iterable[tuple[str, Any]]:
    """Return rows as dicts, or else as the evaluator's records."""
    if not source.wants.spares_objects:
        return dict_maker(len(names))(source.path, rows, *names)
    from mapreduce.core.leaves.evaluator import RowRecords

    records = RowRecords(source.path, tuple(map(sys.intern, names)), len(names), len(rows))
    records.is_only_read = source.wants.fields is not None
    for position, cells in enumerate(zip(*rows, strict=True)):
        records.fill_with(position, list(cells))
    return records


class _Untyped(sqlalchemy.types.UserDefinedType[Any]):
    """Keeps SQLAlchemy from casting a parameter, so that the database takes it for the column's own type."""

    cache_ok = True


def _bound(value: Any) -> Any:
    return sqlalchemy.bindparam(None, value, type_=_Untyped())


def _size_of(row: Sequence[Any]) -> int:
    return sum(len(cell) if isinstance(cell, str | bytes) else 64 for cell in row) + 1


def _fail(source: Source, reason: str) -> NoReturn:
    if "snapshot" in reason:
        reason += "\nThe program that submitted the job holds its snapshot, and so must keep running."
    source.fail(reason)
