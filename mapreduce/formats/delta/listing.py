"""On the client: lists the files of one version of a table, each with what the log says of it."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pyarrow
from deltalake import DeltaTable
from msgspec.structs import replace
from pyarrow import compute

from mapreduce.errors import JobFailed, NoMatch
from mapreduce.formats.delta.reading import FileFacts
from mapreduce.formats.delta.tables import (
    MAPPING,
    DataFile,
    Refused,
    at_submission,
    check_readable,
    files_of,
    location_of,
    refusing,
    url_of,
)
from mapreduce.storage import place_of
from mapreduce.storage.client import StorageClient
from mapreduce.storage.inputs import InputFile

REQUESTS_AT_ONCE = 32


def list_table(path: str, version: int | None, client: StorageClient) -> tuple[str, list[InputFile]]:
    """Return a version's schema and files. Those never change, so the job may write to the same table."""
    with refusing(JobFailed, "Cannot read", path):
        location = location_of(path)
        if not (table := at_submission(location, client)):
            raise Refused("there is no such table, or it has no _delta_log")
        if version is not None and version > table.version():
            raise Refused(f"it has no version {version}. The latest is {table.version()}")
        if version is not None:
            table = DeltaTable(url_of(location), version)
        check_readable(table)
        files, is_mapped = files_of(table), table.metadata().configuration.get(MAPPING) == "name"
        deleted = _deleted_rows(table, files)

        def described(file: DataFile) -> InputFile:
            name = file.path if "://" in file.path else f"{path.rstrip('/')}/{file.path}"
            facts = pickle.dumps(FileFacts(file.partition, deleted.get(file.path, b""), is_mapped))
            return replace(
                _listed(name, file, client), left_out=tuple(file.partition), columns=(), facts=facts
            )

        with ThreadPoolExecutor(REQUESTS_AT_ONCE if "://" in location else 1) as threads:
            return table.schema().to_json(), list(threads.map(described, files))


def _listed(name: str, file: DataFile, client: StorageClient) -> InputFile:
    try:
        listed, *others = place_of(name).list_files(name, client).files
    except NoMatch:
        raise Refused(f"its file {file.path} has gone, as after a VACUUM") from None
    if others or listed.size_bytes != file.size_bytes:
        raise Refused(f"its file {file.path} does not have the size that its log says")
    return listed


def _deleted_rows(table: DeltaTable, files: list[DataFile]) -> dict[str, bytes]:
    """Return, for each file that has a deletion vector, the positions of those rows as 64-bit numbers."""
    counts = {file.path: file.deleted_rows for file in files if file.deleted_rows}
    deleted = {}
    for batch in table.deletion_vectors() if counts else ():
        for url, is_kept in zip(*pyarrow.record_batch(batch).columns, strict=True):
            path = unquote(url.as_py()).removeprefix(unquote(table.table_uri)).lstrip("/")
            positions = compute.indices_nonzero(compute.invert(is_kept.values))
            if len(positions) == counts.get(path):
                deleted[path] = positions.buffers()[1].to_pybytes()[: 8 * len(positions)]
    if unread := counts.keys() - deleted.keys():
        raise Refused(f"the deletion vector of {min(unread)} cannot be read")
    return deleted
