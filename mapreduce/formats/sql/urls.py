"""Opens a database by its URL, and keeps the password in that out of every message."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn
from urllib.parse import quote

from sqlalchemy import URL, Connection, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError


def parsed(url: str | os.PathLike[str]) -> URL:
    """Return a database's URL. A path stands for a SQLite file."""
    text = os.fspath(url)
    if "://" not in text and not re.search(r"(?i)(password|pwd)\s*=|:.*@", text):
        return URL.create("sqlite", database=text)
    try:
        parts = make_url(text)
        if "@" in f"{parts.host}{parts.database}" and parts.password:
            raise ValueError
    except (ArgumentError, ValueError):  # Their texts may quote the password.
        raise ValueError(
            "expected a URL such as postgresql://user:password@host/database, with %40 for a password's @"
        ) from None
    is_postgresql = parts.drivername in ("postgres", "postgresql")
    return parts.set(drivername="postgresql+psycopg") if is_postgresql else parts


def shown(url: URL) -> str:
    """Return a URL without its user, password and parameters."""
    if url.get_backend_name() == "sqlite":
        return url.database or ""
    return str(URL.create(url.get_backend_name(), host=url.host, port=url.port, database=url.database))


def passwords_in(url: URL) -> set[str]:
    """Return a URL's passwords, as they are and as a URL spells them."""
    plain = set(filter(None, [url.password, *url.normalized_query.get("password", ())]))
    return plain | {quote(password, safe="") for password in plain}


@contextmanager
def connected(url: URL, snapshot: str | None = None) -> Iterator[Connection]:
    """Give a connection whose queries all see the same data. On PostgreSQL that may be another's snapshot."""
    with create_engine(url, poolclass=NullPool, hide_parameters=True).connect() as connection:
        if url.get_backend_name() == "postgresql":
            connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        if snapshot:  # It is the server's own word, and the statement takes no parameters.
            connection.exec_driver_sql(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
        yield connection


@contextmanager
def explained(url: URL, fail: Callable[[str], NoReturn]) -> Iterator[None]:
    """Call `fail` with the words for any error of the database or its driver."""
    try:
        yield
    except ImportError as error:
        reason = f"its driver is not installed ({error})"
    except (SQLAlchemyError, sqlite3.Error) as error:
        reason = str(getattr(error, "orig", None) or error.args[0]).strip()
    else:
        return
    for password in passwords_in(url):
        reason = reason.replace(password, "***")
    fail(reason)  # This is outside the handler, so that the error does not travel with the job's.
