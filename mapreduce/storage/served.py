"""The submitter's files, from a task that cannot see them. `server` is the other end."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.seekable import Seekable
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.manifest import Manifest
from mapreduce.storage.output import Commit, Committed

SERVICE = "client"
CHUNK_BYTES = 1 << 20


class ReadFile(Struct, frozen=True, tag=True):
    location: bytes
    offset: int
    size_bytes: int
    staged: bool = False  # then `location` is a name in the job's staging folder


class RemoveFile(Struct, frozen=True, tag=True):
    staged: str


class WriteFile(Struct, frozen=True, tag=True):
    staged: str
    offset: int
    data: bytes
    last: bool = False


class FileReply(Struct, frozen=True):
    data: bytes = b""
    error: str = ""
    committed: Manifest | None = None


FileCall = ReadFile | WriteFile | RemoveFile | Commit


def _ask(call: FileCall, task: TaskContext) -> bytes:
    reply = msgspec.msgpack.decode(task.call(SERVICE, msgspec.msgpack.encode(call)), type=FileReply)
    if reply.committed:
        raise Committed(reply.committed)
    if reply.error:
        raise TaskError(reply.error)
    return reply.data


class _Reading(Seekable):
    def __init__(self, location: str, size_bytes: int, task: TaskContext, *, staged: bool = False) -> None:
        super().__init__(size_bytes)
        self._location, self._task, self._staged = os.fsencode(location), task, staged

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        read = ReadFile(self._location, self._position, min(most_bytes, CHUNK_BYTES), self._staged)
        data = _ask(read, self._task)
        self._task.stats["bytes_from_client"] += len(data)
        return data


class _Writing(io.RawIOBase):
    def __init__(self, staged: str, task: TaskContext) -> None:
        self._staged, self._task, self._position = staged, task, 0

    def writable(self) -> bool:
        return True

    def write(self, buffer: Any, *, last: bool = False) -> int:
        data = bytes(buffer[:CHUNK_BYTES])
        _ask(WriteFile(self._staged, self._position, data, last), self._task)
        self._position += len(data)
        return len(data)


def open_file(file: InputFile, task: TaskContext) -> BinaryIO:
    return io.BufferedReader(_Reading(file.location, file.size_bytes, task), CHUNK_BYTES // 4)


def open_staged(staged: str, task: TaskContext) -> BinaryIO:
    return io.BufferedReader(_Reading(staged, 0, task, staged=True), CHUNK_BYTES)


def remove(staged: str, task: TaskContext) -> None:
    _ask(RemoveFile(staged), task)


@contextmanager
def create(staged: str, task: TaskContext) -> Iterator[BinaryIO]:
    with _Writing(staged, task) as raw:  # closed first, so that a failed task sends nothing more
        file = io.BufferedWriter(raw, CHUNK_BYTES)
        yield file
        file.flush()
        raw.write(b"", last=True)


def commit(request: Commit, task: TaskContext) -> Manifest:
    return msgspec.json.decode(_ask(request, task), type=Manifest)
