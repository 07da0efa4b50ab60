"""Where data lives: the submitter's disk, the store, or an fsspec URL.

Each place is a module with `list_files`, `open_file` and `open_output`. This one chooses among them.
"""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from importlib import import_module
from typing import BinaryIO, Protocol, cast

from framework.executor.context import TaskContext
from mapreduce.storage.client import StorageClient
from mapreduce.storage.inputs import InputFile, Listing
from mapreduce.storage.output import Output, OutputRequest


class Place(Protocol):
    def list_files(self, pattern: str, client: StorageClient) -> Listing:
        """On the client. Raises JobFailed if the pattern matches nothing."""

    def open_file(self, file: InputFile, task: TaskContext) -> AbstractContextManager[BinaryIO]:
        """In a task: the stored bytes, seekable. Raises TaskError if they are not those that were listed."""

    def open_output(self, request: OutputRequest, client: StorageClient) -> Output:
        """On the client, before any work. Raises JobFailed if the folder may not be used."""


def place_of(path: str) -> Place:
    scheme = match[1] if (match := re.match(r"([a-zA-Z][\w+.-]*)://", path)) else "file"
    module = {"file": "local", "store": "store"}.get(scheme, "remote")
    return cast(Place, import_module(f"mapreduce.storage.{module}"))


def list_all(patterns: Iterable[str], client: StorageClient) -> Listing:
    """In path order. A file that several patterns or links lead to is there once."""
    from mapreduce.storage.local import each_once

    listings = [place_of(pattern).list_files(pattern, client) for pattern in patterns]
    files = {file.location: file for listing in reversed(listings) for file in listing.files}
    roots = [root for listing in listings for root in listing.roots]
    in_order = sorted(each_once(files.values()), key=lambda file: file.name)
    return Listing(in_order, roots, sum(listing.skipped for listing in listings))
