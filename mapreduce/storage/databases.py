"""The place of a database on a server. To a task it is a file that holds the database's URL.

That may have a password, so it is in no plan. Each task asks the client for it.
"""

import io
import os
from typing import BinaryIO, NamedTuple

from framework.executor.context import TaskContext
from mapreduce.storage.client import StorageClient
from mapreduce.storage.inputs import InputFile


class DatabaseStamp(NamedTuple):
    """Stands for a state that no other job will find again."""

    is_exact: bool = False


def offer(url: str, client: StorageClient) -> InputFile:
    """Let the job's tasks ask for a URL, and return the file by which they do."""
    location = f"database://{os.urandom(8).hex()}"
    client.services[location] = lambda _: url.encode()
    client.modules.add(__name__)
    return InputFile(location, location, 0, DatabaseStamp())


def open_file(file: InputFile, task: TaskContext) -> BinaryIO:
    return io.BytesIO(task.call(file.location, b""))
