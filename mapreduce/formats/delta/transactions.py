"""Adds a job's files to a table, in one transaction.

- The transaction carries the job's id, so it is made once, however often and by whomever it is tried.
- It is worked out from the latest version, and begun again if another gets there first.
- It fails if the table's columns have changed since submission, or any file that it would replace.
"""

import json
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

import pyarrow
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError
from deltalake.transaction import (
    AddAction,
    CommitProperties,
    RemoveAction,
    Transaction,
    create_table_with_add_actions,
)
from pyarrow import types

from mapreduce.formats.columns.arrow_types import arrow_type
from mapreduce.formats.columns.hive import KINDS
from mapreduce.formats.columns.typed import from_text
from mapreduce.formats.delta.schemas import as_declared, delta_schema
from mapreduce.formats.delta.tables import DataFile, Refused, files_of, opened, url_of
from mapreduce.formats.parquet.schemas import Misfit
from mapreduce.storage.manifest import Manifest
from mapreduce.storage.partitions import values_of

TRIES = 50
_UNESCAPED = "/!$&'()+,:;=@"  # in a path that the library logs
_TYPES = {
    "str": types.is_string,
    "int": types.is_integer,
    "float": types.is_float64,
    "bool": types.is_boolean,
    "date": types.is_date,
}


class Change(NamedTuple):
    """What a job is to do to a table."""

    location: str
    folder: str  # within the table, where the job's files are
    mode: str
    version: int | None  # at submission, or None if there was no table
    partition_by: tuple[str, ...]
    partition_types: dict[str, str]  # Arrow's names for those that `types=` gives


def new_schema(change: Change, manifest: Manifest, columns: Any) -> Any:
    """Return the schema of the table that these parts would begin, given the columns of their files."""
    if not any(part.records for part in manifest.parts) and any(map(types.is_null, columns.types)):
        raise Refused("the job has no rows, so a new table would have no columns. Give them in types=")
    fields = [field for field in columns if field.name not in change.partition_by]
    fields += [pyarrow.field(name, _partition_type(change, manifest, name)) for name in change.partition_by]
    try:
        return delta_schema(fields)
    except Misfit as error:
        raise Refused(f'{error}. Give it another type, as in types={{"price": "double"}}') from None


def _partition_type(change: Change, manifest: Manifest, name: str) -> Any:
    if name in change.partition_types:
        try:
            return pyarrow.type_for_alias(change.partition_types[name])
        except ValueError:
            raise Refused(f"its partition column {name!r} cannot be written as that type") from None
    kind = manifest.partition_by.get(name)
    return arrow_type(KINDS[kind]) if kind else pyarrow.null()


def additions(change: Change, manifest: Manifest) -> list[AddAction]:
    """Return an action for each part that has rows."""
    actions = []
    for part in manifest.parts:
        if not part.records:
            continue
        folders, _, _ = part.name.rpartition("/")
        values = values_of(folders, manifest.partition_by, manifest.long_values) if folders else ()
        if "" in values:
            raise Refused("a partition column has an empty string, which Delta would read as None")
        path, statistics = f"{change.folder}/{part.name}", json.dumps({"numRecords": part.records})
        partition = dict(zip(change.partition_by, values, strict=True))
        actions.append(AddAction(path, part.size_bytes, partition, _now_ms(), True, statistics))
    return actions


def check_partitions(change: Change, manifest: Manifest, of_table: Schema) -> None:
    """Refuse values that the table's partition columns cannot hold."""
    schema = as_declared(of_table.to_json())
    for name, kind in manifest.partition_by.items():
        declared = schema.field(name).type
        if kind and not _TYPES[kind](declared):
            held = "float32" if types.is_float32(declared) else declared
            raise Refused(f"its partition column {name!r} holds {held}, and the job's rows have {kind}")
    for action in additions(change, manifest):
        for name, value in _typed(action, manifest).items():
            try:
                pyarrow.scalar(value, schema.field(name).type)
            except (pyarrow.ArrowInvalid, OverflowError):
                raise Refused(f"its partition column {name!r} cannot hold {value}") from None


def transact(change: Change, manifest: Manifest, read_columns: Callable[[], Any]) -> None:
    """Make the transaction, unless it has been made. `read_columns` gives the schema of the job's files."""
    once = CommitProperties(max_commit_retries=0, app_transactions=[Transaction(change.folder, 1)])
    for tries in range(1, TRIES + 1):
        latest = opened(change.location)
        if latest and latest.transaction_version(change.folder):
            return
        try:
            if latest:
                _write(change, manifest, latest, once)
            elif change.version is None:
                schema, added = new_schema(change, manifest, read_columns()), additions(change, manifest)
                create_table_with_add_actions(
                    url_of(change.location),
                    schema,
                    added,
                    "error",
                    list(change.partition_by),
                    commit_properties=once,
                )
            else:
                raise Refused("it has been removed since the job began")
        except DeltaError:
            now = opened(change.location)
            if tries == TRIES or not now or (latest and now.version() == latest.version()):
                raise
        else:
            return


def _write(change: Change, manifest: Manifest, latest: DeltaTable, once: CommitProperties) -> None:
    before = None if change.version is None else opened(change.location, change.version)
    if not before or _definition(before) != _definition(latest):
        raise Refused("another job has made it or changed its columns since this one began")
    actions: list[AddAction | RemoveAction] = [*additions(change, manifest)]
    replaced = _replaced(change, manifest, latest)
    if repr(replaced) != repr(_replaced(change, manifest, before)):  # A partition's value may be NaN.
        raise Refused("another job has changed the rows that this one would replace")
    # The library would log such a removal in its own spelling, and the file would still count.
    if odd := [file for file in replaced if file.logged_path != quote(file.path, _UNESCAPED)]:
        raise Refused(f"deltalake cannot remove the file that its log calls {odd[0].logged_path}")
    if change.mode == "partitions":
        if any(file.deleted_rows for file in replaced):  # The library cannot name a vector in a removal.
            raise Refused("a partition to be replaced has deletion vectors. Purge them first, as with REORG")
        written = _written_partitions(change, manifest)
        for file in replaced:
            values = written[_identity(change, file.partition)]
            actions.append(RemoveAction(file.path, True, _now_ms(), file.size_bytes, values))
    mode = "overwrite" if change.mode == "overwrite" else "append"
    latest.create_write_transaction(
        actions, mode, latest.schema(), list(change.partition_by), commit_properties=once
    )


def _definition(table: DeltaTable) -> tuple[Any, ...]:
    metadata = table.metadata()
    return metadata.id, metadata.partition_columns, metadata.configuration, table.schema().to_json()


def _replaced(change: Change, manifest: Manifest, table: DeltaTable) -> list[DataFile]:
    """Return the files of a version that the job takes the place of."""
    if change.mode != "partitions":
        return files_of(table) if change.mode == "overwrite" else []
    written = _written_partitions(change, manifest)
    return [file for file in files_of(table) if _identity(change, file.partition) in written]


def _written_partitions(change: Change, manifest: Manifest) -> dict[str, Any]:
    """Return the values of each partition that the job has rows for, as the log spells them."""
    added = additions(change, manifest)
    return {_identity(change, _typed(action, manifest)): action.partition_values for action in added}


def _identity(change: Change, partition: dict[str, Any]) -> str:
    """Return a text that is the same for the same partition, even one of NaN."""
    return repr([partition.get(name) for name in change.partition_by])


def _typed(action: AddAction, manifest: Manifest) -> dict[str, Any]:
    """Return the values of an added file's partition."""
    return {
        name: None if text is None else from_text(text, KINDS[manifest.partition_by[name]])
        for name, text in action.partition_values.items()
    }


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
