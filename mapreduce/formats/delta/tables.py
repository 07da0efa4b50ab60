"""Opens a table at the version that a job uses, and refuses one whose features would be misread or broken."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError

from mapreduce.errors import JobFailed
from mapreduce.formats.delta.schemas import as_declared, rules_in
from mapreduce.storage.client import StorageClient
from mapreduce.storage.urls import connect, explained

MAPPING = "delta.columnMapping.mode"
_READABLE = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}


class Refused(Exception):
    """Says why a table cannot be read or written."""


class DataFile(NamedTuple):
    """One of the files that a version has."""

    path: str  # within the table, unless it is a URL
    size_bytes: int
    partition: dict[str, Any]
    deleted_rows: int
    logged_path: str  # as the log spells it


@contextmanager
def refusing(kind: Callable[[str], BaseException], action: str, path: str) -> Iterator[None]:
    """Turn a refusal, or an error of the library's, into `kind`."""
    try:
        yield
    except (Refused, DeltaError, OSError) as error:
        raise kind(f"{action} the Delta table {path}: {str(error).strip().rstrip('.')}.") from None


def location_of(path: str) -> str:
    """Return a table's URL, or its absolute path."""
    path = path.removeprefix("file://")
    if path.startswith("store://"):
        raise Refused("a table can lie on a disk or in a bucket, but not in the store")
    if "://" not in path:
        return os.path.realpath(os.path.expanduser(path))
    with explained(JobFailed, "Cannot use the Delta table", path):
        connect(path)  # This refuses a URL that holds a password.
    return path.rstrip("/")


def url_of(location: str) -> str:
    return location if "://" in location else Path(location).as_uri()


def opened(location: str, version: int | None = None) -> DeltaTable | None:
    """Return a version of a table, by default the latest, or None if there is no table."""
    if "://" not in location and not os.path.isdir(os.path.join(location, "_delta_log")):
        return None
    try:
        return DeltaTable(url_of(location), version)
    except TableNotFoundError:
        return None


def at_submission(location: str, client: StorageClient) -> DeltaTable | None:
    """Return the latest version as a job first found it, so that all of its steps agree."""
    return client.fixed(("delta", location), partial(opened, location))


def files_of(table: DeltaTable) -> list[DataFile]:
    """Return the files of a table's version, in the order of their paths."""
    actions = pyarrow.table(table.get_add_actions())
    wanted = {"path", "size_bytes", "partition", "deletion_vector"}.intersection(actions.column_names)
    files = [
        DataFile(
            unquote(action["path"]),
            action["size_bytes"],
            action.get("partition") or {},
            (action.get("deletion_vector") or {}).get("cardinality", 0),
            action["path"],
        )
        for action in actions.select(sorted(wanted)).to_pylist()
    ]
    return sorted(files, key=lambda file: file.path)


def check_readable(table: DeltaTable) -> None:
    if unknown := set(table.protocol().reader_features or ()) - _READABLE:
        raise Refused(f"it uses {min(unknown)}, which mapreduce cannot read")
    if table.metadata().configuration.get(MAPPING) == "id":
        raise Refused("it maps its columns by id, which mapreduce cannot read")
    if '"type":"variant"' in table.schema().to_json():
        raise Refused("it has a VARIANT column, which has no Python value")


def columns_to_write(
    path: str, mode: str, partition_by: tuple[str, ...], client: StorageClient
) -> tuple[Any, tuple[str, ...]] | None:
    """Return the schema and the partition columns of the table that a job is to write, unless it is new."""
    with refusing(JobFailed, "Cannot write to", path):
        table = at_submission(location_of(path), client)
        own = tuple(table.metadata().partition_columns) if table else partition_by
        if mode == "partitions" and not own:
            raise Refused('mode="partitions" needs a table that is partitioned')
        if table is None:
            return None
        if mode == "create":
            raise Refused('it exists. Give mode="append", "overwrite" or "partitions"')
        if partition_by not in ((), own):
            raise Refused(f"it is partitioned by {list(own)}, and not by {list(partition_by)}")
        _check_writable(table, mode)
        return as_declared(table.schema().to_json()), own


def _check_writable(table: DeltaTable, mode: str) -> None:
    check_readable(table)
    settings = table.metadata().configuration
    rules = [f"it has {name}" for name in settings if name.startswith("delta.constraints.")]
    if settings.get(MAPPING, "none") != "none":
        rules.append("it has column mapping")
    rules += rules_in(table.schema().to_json())
    if rules:
        raise Refused(f"{rules[0]}, which mapreduce cannot apply")
    if mode != "append" and settings.get("delta.appendOnly", "").lower() == "true":
        raise Refused("it allows only appends")
