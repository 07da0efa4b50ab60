"""The submitter's files, from a task that cannot see them. `server` is the other end."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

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
    location: bytes
    offset: int
    size_bytes: int


class RemoveFile(Struct, frozen=True, tag=True):
    staged: str


class WriteFile(Struct, frozen=True, tag=True):
    staged: str
    offset: int
    data: bytes
    last: bool = False


class Foresee(Struct, frozen=True, tag=True):
    commit: Commit


class FileReply(Struct, frozen=True):
    data: bytes = b""
    error: str = ""
    committed: Manifest | None = None


class AtFolder(Struct, frozen=True, tag=True):
    """A call on one of the job's output folders, whose files are named as in its staging folder."""

    path: bytes
    call: ReadFile | WriteFile | RemoveFile | Foresee | Commit


FileCall = ReadFile | AtFolder


def _ask(call: Struct, folder: Path | None, task: TaskContext) -> bytes:
    payload = msgspec.msgpack.encode(AtFolder(os.fsencode(folder), cast(Any, call)) if folder else call)
    reply = msgspec.msgpack.decode(task.call(SERVICE, payload), type=FileReply)
    if reply.committed:
        raise Committed(reply.committed)
    if reply.error:
        raise TaskError(reply.error)
    return reply.data


class _Reading(Seekable):
    def __init__(self, location: str, size_bytes: int, folder: Path | None, task: TaskContext) -> None:
        super().__init__(size_bytes)
        self._location, self._folder, self._task = os.fsencode(location), folder, task

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        read = ReadFile(self._location, self._position, min(most_bytes, CHUNK_BYTES))
        data = _ask(read, self._folder, self._task)
        self._task.stats["bytes_from_client"] += len(data)
        return data


class _Writing(io.RawIOBase):
    def __init__(self, folder: Path, staged: str, task: TaskContext) -> None:
        self._folder, self._staged, self._task, self._position = folder, staged, task, 0

    def writable(self) -> bool:
        return True

    def write(self, buffer: Any, *, last: bool = False) -> int:
        data = bytes(buffer[:CHUNK_BYTES])
        _ask(WriteFile(self._staged, self._position, data, last), self._folder, self._task)
        self._position += len(data)
        return len(data)


def open_file(file: InputFile, task: TaskContext) -> BinaryIO:
    return io.BufferedReader(_Reading(file.location, file.size_bytes, None, task), CHUNK_BYTES // 4)


def open_staged(folder: Path, staged: str, task: TaskContext) -> BinaryIO:
    return io.BufferedReader(_Reading(staged, 0, folder, task), CHUNK_BYTES)


def remove(folder: Path, staged: str, task: TaskContext) -> None:
    _ask(RemoveFile(staged), folder, task)


@contextmanager
def create(folder: Path, staged: str, task: TaskContext) -> Iterator[BinaryIO]:
    with _Writing(folder, staged, task) as raw:  # closed first, so that a failed task sends nothing more
        file = io.BufferedWriter(raw, CHUNK_BYTES)
        yield file
        file.flush()
        raw.write(b"", last=True)


def forecast(folder: Path, request: Commit, task: TaskContext) -> Forecast:
    return msgspec.msgpack.decode(_ask(Foresee(request), folder, task), type=Forecast)


def commit(folder: Path, request: Commit, task: TaskContext) -> Manifest:
    return msgspec.json.decode(_ask(request, folder, task), type=Manifest)
