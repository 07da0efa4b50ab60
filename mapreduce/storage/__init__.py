"""Lists input and opens output in the place where it lives: the submitter's disk, the store, or a URL.

Each place is a module with the functions of `Place`. This one chooses among them. URLs go through fsspec.

In this package a table is an output that is divided into Hive folders, and a partition is one such folder.
To claim an output folder is to check that a job may write it, and to reserve room there for the job's staged
parts, which readers do not see until the commit.
"""

import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import import_module
from typing import BinaryIO, Protocol, cast

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.errors import JobFailed
from mapreduce.storage.client import StorageClient
from mapreduce.storage.commits import Commit
from mapreduce.storage.contents import Contents
from mapreduce.storage.inputs import InputFile, Listing
from mapreduce.storage.joining import siblings_of
from mapreduce.storage.manifest import FORMAT_VERSION, Manifest, Origin
from mapreduce.storage.output import Output, OutputRequest
from mapreduce.storage.partitions import tables_above


class Place(Protocol):
    """The functions that the module of each place has."""

    def list_files(self, pattern: str, client: StorageClient) -> Listing:
        """List the files that a name or pattern stands for, on the client.

        Raises NoMatch if there are none.
        """

    def open_file(self, file: InputFile, task: TaskContext) -> AbstractContextManager[BinaryIO]:
        """Open a file's stored bytes in a task, as a seekable stream.

        Raises TaskError if they are not those that were listed.
        """

    def open_output(self, request: OutputRequest, client: StorageClient) -> Output:
        """Claim an output folder on the client, before any work. Raises JobFailed if it may not be used."""

    def table_at(self, folder: str, client: StorageClient) -> Contents | None:
        """Return what a folder holds, on the client, or None unless it has a `_SUCCESS` and may be read."""


def place_of(path: str) -> Place:
    """Return the module of the place that a path or URL lies in."""
    match = re.match(r"([a-zA-Z][\w+.-]*)://", path)
    scheme = match[1] if match else "file"
    module = {"file": "local", "store": "store", "database": "databases"}.get(scheme, "remote")
    return cast(Place, import_module(f"mapreduce.storage.{module}"))


def open_output(request: OutputRequest, client: StorageClient) -> Output:
    """Claim an output folder. If it is one partition of a table, it must fit among the others."""
    place = place_of(request.folder)
    path = request.folder.removeprefix("file://")
    if "://" not in path:
        path = os.path.realpath(os.path.expanduser(path))
    for table, partition in tables_above(path):
        if not (contents := place.table_at(table, client)):
            continue
        if contents.old_table(""):
            _convert_old_table(table, client)
            contents = place.table_at(table, client) or contents
        with request.refusing():
            if siblings := siblings_of(partition, request.partition_by, contents):
                request = replace(request, siblings=siblings)
    return place.open_output(request, client)


def _convert_old_table(table: str, client: StorageClient) -> None:
    """Give each partition of an old table a manifest of its own, by a commit of no parts.

    An old table is in format 2, where one manifest lists the parts of all the partitions.
    """
    job, origin = os.urandom(6).hex(), Origin(input="", code="")
    output = place_of(table).open_output(OutputRequest(table, job, origin, overwrite="partitions"), client)
    commit = Commit(Manifest(FORMAT_VERSION, job, origin, parts=()), staged=())
    try:
        output.commit_on_client(commit, client)
    except TaskError as error:
        raise JobFailed(str(error)) from None


def list_all(patterns: Iterable[str], client: StorageClient) -> Listing:
    """List the files of all the patterns in path order.

    A file that several patterns or links lead to is there once.
    """
    from mapreduce.storage.aliases import each_once

    listings = [place_of(pattern).list_files(pattern, client) for pattern in patterns]
    # Where two patterns spell one file differently, the earlier pattern names it.
    files = {file.location: file for listing in reversed(listings) for file in listing.files}
    roots = [root for listing in listings for root in listing.roots]
    in_order = sorted(each_once(files.values()), key=lambda file: file.name)
    return Listing(in_order, roots, sum(listing.skipped for listing in listings))
