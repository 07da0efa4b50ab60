"""On the client: fixes the state of a database that a job will read, and divides a table or query."""

import os
import re
import sqlite3
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import sqlalchemy
from msgspec.structs import replace
from sqlalchemy import URL, Connection, func, select

from mapreduce.errors import JobFailed
from mapreduce.formats.sql.ranges import Ranges, Rows, column
from mapreduce.formats.sql.urls import connected, explained, passwords_in
from mapreduce.storage import databases, local
from mapreduce.storage.client import StorageClient
from mapreduce.storage.inputs import InputFile

MOST_RANGES = 4096
CELL_BYTES = 16  # a guess, which only sizes tasks
UNCOUNTED_ROWS = 1 << 20  # a guess for what one task reads, since counting might take as long
# With these words a query may give other rows each time that it runs, or for each range.
_UNREPEATABLE = re.compile(
    r"(?i)\b(\w*random\w*|rand|\w*uuid\w*(?=\s*\()|nextval|tablesample|now|today|yesterday|tomorrow|age(?=\s*\()"
    r"|current_(date|time\w*)|localtime\w*|(clock|statement|transaction)_timestamp"
    r"|limit|offset|fetch|over|distinct\s+on|union)\b"
)


class _State(NamedTuple):
    """A database as it was when the job was submitted."""

    connection: Connection
    file: InputFile
    snapshot: str | None = None


def divided(
    url: URL,
    name: str,
    table_or_query: str,
    parameters: dict[str, Any],
    split_by: str | None,
    client: StorageClient,
) -> tuple[Ranges, list[InputFile]]:
    """Return the reader of a table or a query, and the one file that stands for it."""
    is_sqlite, fail = url.get_backend_name() == "sqlite", partial(_fail, name)
    with explained(url, fail):
        state = client.fixed(url, partial(_copy_of if is_sqlite else _snapshot_of, url, name, client))
        connection = state.connection
        rows = _rows_of(table_or_query, parameters, connection, name)
        nothing = select(sqlalchemy.text("*")).select_from(rows.as_table()).limit(0)
        names = list(connection.execute(nothing).keys())
        # SQLite calls a second column of one name `name:1`.
        if twice := [each for each in names if names.count(each) > 1 or f"{each}:1" in names]:
            fail(f"it has two columns called {twice[0]!r}. Give one another name, with AS")
        if split_by is None and rows.parameters is None:
            primary_key = sqlalchemy.inspect(connection).get_pk_constraint(rows.text, rows.schema)
            split_by = next(iter(primary_key["constrained_columns"]), None)
        if split_by is not None and split_by not in names:
            fail(f"it has no column {split_by!r} to split by, only {names}")
        if split_by and not _is_divisible(rows, connection):
            split_by = None
        count, bounds = _bounds(rows, split_by, connection) if split_by else (UNCOUNTED_ROWS, [])
    if any(isinstance(bound, dict | list | timedelta) for bound in bounds):
        fail(f"its column {split_by!r} holds arrays, JSON or intervals, so give another as split_by")
    size_bytes = state.file.size_bytes if is_sqlite else count * len(names) * CELL_BYTES
    client.modules |= {Ranges.__module__, type(connection.dialect).__module__}
    client.modules.add(connection.dialect.loaded_dbapi.__name__)
    reader = Ranges(rows, names, split_by, bounds, is_sqlite, state.snapshot)
    return reader, [replace(state.file, name=name, size_bytes=size_bytes)]


def _copy_of(url: URL, name: str, client: StorageClient) -> _State:
    """Copy a SQLite database, so that tasks on any machine read one state of it."""
    path = Path(os.path.expanduser(url.database or "")).absolute()
    copy = client.scratch.path / f"database-{os.urandom(4).hex()}"
    if not path.is_file():
        _fail(name, "there is no such file")
    try:
        with (
            closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as original,
            closing(sqlite3.connect(copy)) as target,
        ):
            target.execute("PRAGMA synchronous = OFF")
            original.backup(target)
            target.execute("PRAGMA journal_mode = OFF")  # Readers then make no files beside it.
    except sqlite3.Error as error:
        _fail(name, str(error))
    connection = client.enter_context(connected(URL.create("sqlite", database=str(copy))))
    return _State(connection, local.describe(str(copy)))


def _snapshot_of(url: URL, name: str, client: StorageClient) -> _State:
    """Open a transaction that lasts as long as the job. On PostgreSQL, tasks join its snapshot."""
    client.passwords |= passwords_in(url)
    connection, snapshot = client.enter_context(connected(url)), None
    if url.get_backend_name() == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        snapshot = connection.scalar(select(func.pg_export_snapshot()))
    return _State(connection, databases.offer(url.render_as_string(hide_password=False), client), snapshot)


def _rows_of(text: str, parameters: dict[str, Any], connection: Connection, name: str) -> Rows:
    """Return the table or view with this name, or else take the text for a query."""
    tables = sqlalchemy.inspect(connection)
    schema, _, table = text.partition(".")
    if not parameters and tables.has_table(text):
        # To SQLite the case of a name does not count.
        alike = [each for each in tables.get_table_names() if each.lower() == text.lower()]
        return Rows(alike[0] if len(alike) == 1 else text)
    if not parameters and schema in tables.get_schema_names() and tables.has_table(table, schema):
        return Rows(table, schema)
    if len(text.split()) < 2:
        _fail(name, f"there is no such table, only {tables.get_table_names()[:20]}")
    return Rows(text, parameters=parameters)


def _is_divisible(rows: Rows, connection: Connection) -> bool:
    """Return whether a table, a query and all the views that they name give each task the same rows."""
    tables = sqlalchemy.inspect(connection)
    schemas = [None, *(name for name in tables.get_schema_names() if name != "information_schema")]
    views = {(name, schema) for schema in schemas for name in tables.get_view_names(schema)}
    texts = [rows.text]
    for text in texts:  # The loop adds to this list.
        named = {view for view in views if re.search(rf"(?i)(?<!\w){re.escape(view[0])}(?!\w)", text)}
        views -= named
        texts += [tables.get_view_definition(*view) for view in named]
    queries = texts[1:] if rows.parameters is None else texts
    return not any(map(_UNREPEATABLE.search, queries))


def _bounds(rows: Rows, split_by: str, connection: Connection) -> tuple[int, list[Any]]:
    """Return the number of rows, and the values of a column that divide them into ranges."""
    key, table = column(split_by), rows.as_table()

    def first(order: Any) -> Any:
        return connection.scalar(
            select(key).select_from(table).where(key.is_not(None)).order_by(order).limit(1)
        )

    count = connection.scalar(select(func.count()).select_from(table)) or 0
    low, high = first(key.asc()), first(key.desc())
    # Integers with few gaps can be divided evenly, which spares a pass over all of them.
    if type(low) is type(high) is int and high - low < 4 * count:
        return count, list(range(low, high + 1, (high - low) // MOST_RANGES + 1))[1:]
    number = func.row_number().over(order_by=key).label("number")
    numbered = select(key.label("value"), number).select_from(table).where(key.is_not(None)).subquery()
    every = numbered.c.number % (count // MOST_RANGES + 1) == 0
    return count, list(connection.scalars(select(numbered.c.value).where(every).order_by(numbered.c.number)))


def _fail(name: str, reason: str) -> NoReturn:
    raise JobFailed(f"Cannot read {name}: {reason.rstrip('.')}.") from None
