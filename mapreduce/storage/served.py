"""Lets a task read and write the submitter's files through the client, when it cannot see them itself.

`server.py` is the client's end.

A **staged** file is one that a task has written for an output folder, and that readers do not see until the
commit.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.system.seekable import Seekable
from mapreduce.storage.commits import Commit, Forecast
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.manifest import Manifest
from mapreduce.storage.output import Committed

SERVICE = "client"
CHUNK_BYTES = 1 << 20


class ReadFile(Struct, frozen=True, tag=True):
    """Asks for a range of an input file, or of a staged file if it is sent within an AtFolder."""

    location: bytes
    offset: int
    size_bytes: int


class RemoveFile(Struct, frozen=True, tag=True):
    """Asks for a staged file to be deleted."""

    staged: str


class WriteFile(Struct, frozen=True, tag=True):
    """Asks for a piece of a staged file to be written. After the last piece the file is flushed."""

    staged: str
    offset: int
    data: bytes
    last: bool = False


class Foresee(Struct, frozen=True, tag=True):
    """Asks for the checks of a commit, without the commit."""

    commit: Commit


class FileReply(Struct, frozen=True):
    """Answers any request: with data, with an error, or with the job's output if that is in place already."""

    data: bytes = b""
    error: str = ""
    committed: Manifest | None = None


FolderRequest = ReadFile | WriteFile | RemoveFile | Foresee | Commit


class AtFolder(Struct, frozen=True, tag=True):
    """Carries a request to one of the job's output folders. Files are named as in its staging folder."""

    path: bytes
    request: FolderRequest


FileRequest = ReadFile | AtFolder


def _ask_at(folder: Path, request: FolderRequest, task: TaskContext) -> bytes:
    return _ask(AtFolder(os.fsencode(folder), request), task)


def _ask(request: FileRequest, task: TaskContext) -> bytes:
    """Send a request to the client and return the reply's data, or raise what the client met."""
    reply = msgspec.msgpack.decode(task.call(SERVICE, msgspec.msgpack.encode(request)), type=FileReply)
    if reply.committed:
        raise Committed(reply.committed)
    if reply.error:
        raise TaskError(reply.error)
    return reply.data


class _Reading(Seekable):
    """Reads an input file through the client, or with a `folder` one of that folder's staged files."""

    def __init__(self, location: str, size_bytes: int, folder: Path | None, task: TaskContext) -> None:
        super().__init__(size_bytes)
        self._location, self._folder, self._task = os.fsencode(location), folder, task

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        read = ReadFile(self._location, self._position, min(most_bytes, CHUNK_BYTES))
        data = _ask_at(self._folder, read, self._task) if self._folder else _ask(read, self._task)
        self._task.stats["bytes_from_client"] += len(data)
        return data


class _Writing(io.RawIOBase):
    """Writes a staged file through the client."""

    def __init__(self, folder: Path, staged: str, task: TaskContext) -> None:
        self._folder, self._staged, self._task, self._position = folder, staged, task, 0

    def writable(self) -> bool:
        return True

    def write(self, buffer: Any, *, last: bool = False) -> int:
        data = bytes(buffer[:CHUNK_BYTES])
        _ask_at(self._folder, WriteFile(self._staged, self._position, data, last), self._task)
        self._position += len(data)
        return len(data)


def open_file(file: InputFile, task: TaskContext) -> BinaryIO:
    """Open an input file on the client's disk."""
    return io.BufferedReader(
        _Reading(file.location, file.size_bytes, folder=None, task=task), CHUNK_BYTES // 4
    )


def open_staged(folder: Path, staged: str, task: TaskContext) -> BinaryIO:
    """Open a staged file on the client's disk, to read it from its start."""
    return io.BufferedReader(_Reading(staged, size_bytes=0, folder=folder, task=task), CHUNK_BYTES)


def remove(folder: Path, staged: str, task: TaskContext) -> None:
    """Delete a staged file on the client's disk."""
    _ask_at(folder, RemoveFile(staged), task)


@contextmanager
def create(folder: Path, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
    """Give a stream that writes a staged file on the client's disk."""
    # The raw file is closed before its buffer, so that a task that has failed sends nothing more.
    with _Writing(folder, staged, task) as raw:
        file = io.BufferedWriter(raw, CHUNK_BYTES)
        yield file
        file.flush()
        raw.write(b"", last=True)


def forecast(folder: Path, request: Commit, task: TaskContext) -> Forecast:
    """Have the client make the checks of a commit."""
    return msgspec.msgpack.decode(_ask_at(folder, Foresee(request), task), type=Forecast)


def commit(folder: Path, request: Commit, task: TaskContext) -> Manifest:
    """Have the client make a commit, and return the manifest that is in place."""
    return msgspec.json.decode(_ask_at(folder, request, task), type=Manifest)
