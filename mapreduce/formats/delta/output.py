"""A job's claim on a Delta table.

The job writes an ordinary output in a folder of its own within the table, where no reader of the table looks.
Once that is committed, one transaction adds its files to the log. Whoever finds only the first done makes
the second.
"""

import io
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO, cast

from deltalake import DeltaTable
from fsspec.implementations.local import LocalFileSystem
from pyarrow import parquet

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.errors import JobFailed
from mapreduce.formats.delta import transactions
from mapreduce.formats.delta.tables import Refused, at_submission, location_of, refusing, url_of
from mapreduce.formats.delta.transactions import Change
from mapreduce.storage import open_output
from mapreduce.storage.bucket import Bucket
from mapreduce.storage.client import StorageClient
from mapreduce.storage.commits import Commit, Forecast
from mapreduce.storage.folder import Folder
from mapreduce.storage.manifest import Manifest, Part
from mapreduce.storage.output import Committed, Outcome, Output, OutputRequest
from mapreduce.storage.urls import connect

_OWN = "job-"  # begins the name of each job's folder


@dataclass(frozen=True)
class DeltaOutput(Output):
    """Stages and commits in the job's own folder, which is on a disk or in a bucket."""

    tag = "delta"

    change: Change
    folder: Folder | None = None
    bucket: Bucket | None = None

    @property
    def _own(self) -> Output:
        own = self.folder or self.bucket
        assert own
        return own

    @contextmanager
    def create(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        with self._finishing(), self._own.create(staged, task) as file:
            yield file

    @contextmanager
    def open(self, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
        with self._finishing(), self._own.open(staged, task) as file:
            yield file

    def remove(self, staged: str, task: TaskContext) -> None:
        self._own.remove(staged, task)

    def ignores_case(self) -> bool:
        return self._own.ignores_case()

    def forecast(self, commit: Commit, task: TaskContext) -> Forecast:
        """Refuse what the table could not take, before the job's folder is committed."""
        with self._refusing():
            if self.change.version is None:
                columns = parquet.read_schema(io.BytesIO(commit.empty_table))
                schema = transactions.new_schema(self.change, commit.manifest, columns)
            else:
                schema = DeltaTable(url_of(self.change.location), self.change.version).schema()
            transactions.check_partitions(self.change, commit.manifest, schema)
        with self._finishing():
            return self._own.forecast(commit, task)

    def commit(self, commit: Commit, task: TaskContext) -> Manifest:
        self.forecast(commit, task)
        with self._finishing():
            manifest = self._own.commit(commit, task)
        self._transact(manifest)
        return manifest

    def commit_on_client(self, commit: Commit, client: StorageClient) -> None:
        raise AssertionError("only a folder of an old format is committed on the client")

    def path_of(self, part: Part) -> str:
        return self._own.path_of(part)

    def abandon(self, store_token: str | None = None) -> Outcome:
        outcome = self._own.abandon(store_token)
        try:
            if outcome.manifest:
                self._transact(outcome.manifest)
                return outcome
        except TaskError as error:  # A VACUUM will remove the job's files.
            if not isinstance(error.__context__, Refused):
                return Outcome(
                    manifest=None, account=f"It is not known whether the job has written {self.name}."
                )
        return Outcome(manifest=None, account=f"Nothing was written to {self.name}.")

    @contextmanager
    def _finishing(self) -> Iterator[None]:
        """Make the transaction if an earlier attempt turns out to have committed the job's folder."""
        try:
            yield
        except Committed as committed:
            self._transact(committed.manifest)
            raise

    def _transact(self, manifest: Manifest) -> None:
        def columns() -> Any:
            system, path = _file_system_of(self.change.location)
            with system.open(f"{path}/{self.change.folder}/{manifest.parts[0].name}") as file:
                return parquet.read_schema(file)

        with self._refusing():
            transactions.transact(self.change, manifest, columns)

    def _refusing(self) -> Any:
        return refusing(TaskError, "Job failed: cannot write to", self.name)


def claim_table(
    request: OutputRequest, mode: str, types: dict[str, Any], client: StorageClient
) -> DeltaOutput:
    """Claim a folder for a job's files within a table, or within the folder that is to become one."""
    with refusing(JobFailed, "Cannot write to", request.folder):
        if request.overwrite:
            raise Refused("it takes mode=, and not overwrite=")
        location = location_of(request.folder)
        table = at_submission(location, client)
        if not table and (other := next(_foreign_names(location), None)):
            raise Refused(f"the folder is no table, and holds other files, such as {other}")
    version, name = table.version() if table else None, f"{_OWN}{request.job}"
    partition_types = {column: str(types[column]) for column in request.partition_by if column in types}
    change = Change(location, name, mode, version, tuple(request.partition_by), partition_types)
    own = open_output(replace(request, folder=f"{request.folder.rstrip('/')}/{name}"), client)
    claim = partial(DeltaOutput, request.folder, request.job, request.origin, own.permit, change)
    return claim(folder=own) if isinstance(own, Folder) else claim(bucket=cast(Bucket, own))


def _foreign_names(location: str) -> Iterator[str]:
    """Yield what a folder holds, but for hidden files and what earlier jobs have left there."""
    system, path = _file_system_of(location)
    for entry in system.ls(path, detail=False) if system.exists(path) else ():
        if not (name := posixpath.basename(entry)).startswith((_OWN, ".", "_delta_log")):
            yield name


def _file_system_of(location: str) -> tuple[Any, str]:
    return connect(location) if "://" in location else (LocalFileSystem(), location)
