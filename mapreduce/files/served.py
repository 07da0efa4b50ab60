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
from mapreduce.files.inputs import InputFile
from mapreduce.files.output import Commit, Committed, Manifest

SERVICE = "client"
CHUNK_BYTES = 1 << 20


class Read(Struct, frozen=True, tag=True):
    location: bytes
    offset: int
    size_bytes: int
    staged: bool = False  # then `location` is a name in the job's staging folder


class Remove(Struct, frozen=True, tag=True):
    staged: str


class Write(Struct, frozen=True, tag=True):
    staged: str
    offset: int
    data: bytes
    last: bool = False


class Reply(Struct, frozen=True):
    data: bytes = b""
    error: str = ""
    committed: Manifest | None = None


Call = Read | Write | Remove | Commit


def _ask(call: Call, task: TaskContext) -> bytes:
    reply = msgspec.msgpack.decode(task.call(SERVICE, msgspec.msgpack.encode(call)), type=Reply)
    if reply.committed:
        raise Committed(reply.committed)
    if reply.error:
        raise TaskError(reply.error)
    return reply.data


class _Reading(Seekable):
    def __init__(self, location: str, size_bytes: int, task: TaskContext, *, staged: bool = False) -> None:
        super().__init__(size_bytes)
        self._location, self._task, self._staged = os.fsencode(location), task, staged

    def readinto(self, buffer: Any) -> int:
        read = Read(self._location, self._position, min(len(buffer), CHUNK_BYTES), self._staged)
        data = _ask(read, self._task)
        buffer[: len(data)] = data
        self._position += len(data)
        self._task.stats["bytes_from_client"] += len(data)
        return len(data)


class _Writing(io.RawIOBase):
    def __init__(self, staged: str, task: TaskContext) -> None:
        self._staged, self._task, self._position = staged, task, 0

    def writable(self) -> bool:
        return True

    def write(self, buffer: Any, *, last: bool = False) -> int:
        data = bytes(buffer[:CHUNK_BYTES])
        _ask(Write(self._staged, self._position, data, last), self._task)
        self._position += len(data)
        return len(data)


def open_file(file: InputFile, task: TaskContext) -> BinaryIO:
    return io.BufferedReader(_Reading(file.location, file.size_bytes, task), CHUNK_BYTES // 4)


def open_staged(staged: str, task: TaskContext) -> BinaryIO:
    return io.BufferedReader(_Reading(staged, 0, task, staged=True), CHUNK_BYTES)


def remove(staged: str, task: TaskContext) -> None:
    _ask(Remove(staged), task)


@contextmanager
def create(staged: str, task: TaskContext) -> Iterator[BinaryIO]:
    with _Writing(staged, task) as raw:  # closed first, so that a failed task sends nothing more
        file = io.BufferedWriter(raw, CHUNK_BYTES)
        yield file
        file.flush()
        raw.write(b"", last=True)


def commit(request: Commit, task: TaskContext) -> Manifest:
    return msgspec.json.decode(_ask(request, task), type=Manifest)
