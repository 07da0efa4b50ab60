"""A **shelf** is a folder of small files that are each written whole, on a disk or behind a URL."""

import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from framework.errors import TaskError, sendable
from framework.executor.context import TaskContext
from mapreduce.storage import local
from mapreduce.storage.inputs import InputFile


class Shelf(Protocol):
    """What each place can do with such a folder. A failure raises TaskError."""

    def names(self) -> list[str]:
        """Return the names in the folder, or none if there is no such folder."""

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if it is not there."""

    def write(self, name: str, content: bytes) -> None:
        """Write a file so that it lasts, and so that nobody sees only a part of it."""

    def remove(self, name: str) -> None:
        """Delete a file if it is there."""


class DiskShelf:
    """A folder on this machine's disk."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def names(self) -> list[str]:
        with self._errors(), suppress(FileNotFoundError):
            return os.listdir(self._path)
        return []

    def read(self, name: str) -> bytes | None:
        with self._errors(), suppress(FileNotFoundError):
            return (self._path / name).read_bytes()
        return None

    def write(self, name: str, content: bytes) -> None:
        unfinished = self._path / f".{os.urandom(8).hex()}"
        with self._errors():
            self._path.mkdir(parents=True, exist_ok=True)
            with unfinished.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            unfinished.rename(self._path / name)

    def remove(self, name: str) -> None:
        with self._errors():
            (self._path / name).unlink(missing_ok=True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TaskError(f"Job failed: cannot use {self._path}: {error.strerror}.") from None


class _Request(msgspec.Struct):
    method: str
    name: str = ""
    content: bytes = b""


class _Reply(msgspec.Struct):
    result: list[str] | bytes | None = None
    error: str = ""


class ServedShelf:
    """A folder on the submitter's disk, for a task that cannot see it."""

    def __init__(self, service: str, task: TaskContext) -> None:
        self._service, self._task = service, task

    def names(self) -> list[str]:
        return self._ask(_Request("names"))  # type: ignore[return-value]

    def read(self, name: str) -> bytes | None:
        return self._ask(_Request("read", name))  # type: ignore[return-value]

    def write(self, name: str, content: bytes) -> None:
        self._ask(_Request("write", name, content))

    def remove(self, name: str) -> None:
        self._ask(_Request("remove", name))

    def _ask(self, request: _Request) -> list[str] | bytes | None:
        reply = msgspec.msgpack.decode(
            self._task.call(self._service, msgspec.msgpack.encode(request)), type=_Reply
        )
        if reply.error:
            raise TaskError(reply.error)
        return reply.result


def serve(shelf: Shelf, suffix: str, payload: bytes) -> bytes:
    """Answer a `ServedShelf`, on the client. Tasks may touch only the files that have this suffix."""
    try:
        reply = _Reply(_answer(shelf, suffix, msgspec.msgpack.decode(payload, type=_Request)))
    except TaskError as error:
        reply = _Reply(error=sendable(str(error)))
    return msgspec.msgpack.encode(reply)


def _answer(shelf: Shelf, suffix: str, request: _Request) -> list[str] | bytes | None:
    if request.method == "names":
        return [name for name in shelf.names() if name.endswith(suffix) and name.isascii()]
    if "/" in request.name or not request.name.endswith(suffix):
        raise TaskError("Job failed: a task asked the client for a file that is not part of the job.")
    if request.method == "read":
        return shelf.read(request.name)
    if request.method == "write":
        shelf.write(request.name, request.content)
    else:
        shelf.remove(request.name)
    return None


class BucketShelf:
    """A folder behind any fsspec URL."""

    def __init__(self, url: str) -> None:
        from mapreduce.storage.objects import open_objects
        from mapreduce.storage.urls import explained

        self._errors = partial(explained, TaskError, "Job failed: cannot use", url)
        with self._errors():
            self._objects, path = open_objects(url)
        self._path = path.rstrip("/")

    def names(self) -> list[str]:
        with self._errors():
            return [entry.name for entry in self._objects.children(self._path)]

    def read(self, name: str) -> bytes | None:
        with self._errors(), suppress(FileNotFoundError):
            return self._objects.read_whole(f"{self._path}/{name}")
        return None

    def write(self, name: str, content: bytes) -> None:
        with self._errors():
            self._objects.make_folder(self._path)
            self._objects.upload(io.BytesIO(content), f"{self._path}/{name}")

    def remove(self, name: str) -> None:
        with self._errors():
            self._objects.remove(f"{self._path}/{name}")


def reach_bucket(url: str, task: TaskContext) -> AbstractContextManager[Shelf]:
    """Give a task a shelf behind a URL."""
    return nullcontext(BucketShelf(url))


def reach_disk(inside: InputFile, service: str, task: TaskContext) -> AbstractContextManager[Shelf]:
    """Give a task the submitter's shelf that has this file, by way of the client if it cannot see it."""
    return nullcontext(
        DiskShelf(Path(inside.location).parent) if local.is_here(inside) else ServedShelf(service, task)
    )
