"""Gives a job's input to tasks that cannot see it, and receives their output.

It runs in the client, and answers the requests of `served.py`.
"""

import os
from collections.abc import Callable, Mapping, Sequence

import msgspec
from msgspec import Struct

from framework.errors import TaskError, sendable
from mapreduce.storage.commits import Commit
from mapreduce.storage.folder import Folder
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.layout import is_safe
from mapreduce.storage.local import open_unchanged
from mapreduce.storage.output import Committed, Output
from mapreduce.storage.served import (
    AtFolder,
    FileReply,
    FileRequest,
    FolderRequest,
    Foresee,
    ReadFile,
    RemoveFile,
    WriteFile,
)

_REFUSAL = "Job failed: a task asked the client for a file that is not part of the job."


class FileServer(Struct):
    """Answers the requests of one job's tasks.

    It gives out only the files that the job listed, and writes only inside its staging folders.
    """

    _files: Mapping[str, InputFile]  # the job's input and side files, by location
    _outputs: Sequence[Output]
    _services: Mapping[str, Callable[[bytes], bytes]]  # the client's other services for tasks, by name

    def __call__(self, service: str, payload: bytes) -> bytes:
        """Answer one request. Any that is not for one of the other services is about a file."""
        if service in self._services:
            return self._services[service](payload)
        try:
            reply = FileReply(self._answer(msgspec.msgpack.decode(payload, type=FileRequest)))
        except Committed as committed:
            reply = FileReply(committed=committed.manifest)
        except (TaskError, Exception) as error:
            reply = FileReply(error=sendable(str(error)))
        return msgspec.msgpack.encode(reply)

    def _answer(self, request: FileRequest) -> bytes:
        if isinstance(request, AtFolder):
            for output in self._outputs:
                if isinstance(output, Folder) and os.fsencode(output.path) == request.path:
                    return _answer_at(output, request.request)
        elif file := self._files.get(os.fsdecode(request.location)):
            with open_unchanged(file) as stream:
                stream.seek(request.offset)
                return stream.read(request.size_bytes)
        raise TaskError(_REFUSAL)


def _answer_at(output: Folder, request: FolderRequest) -> bytes:
    """Carry out a request on an output folder, unless it names a file outside the staging folder."""
    match request:
        case ReadFile() if b"/" not in request.location:
            with output.errors(), (output.staging / os.fsdecode(request.location)).open("rb") as staged:
                return os.pread(staged.fileno(), request.size_bytes, request.offset)
        case RemoveFile() if "/" not in request.staged:
            (output.staging / request.staged).unlink(missing_ok=True)
            return b""
        case WriteFile() if "/" not in request.staged:
            path = output.staging / request.staged
            with output.errors(), open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as stream:
                stream.seek(request.offset)
                stream.write(request.data)
                if request.last:
                    output.seal(stream)
            return b""
        case Foresee():
            return msgspec.msgpack.encode(output.foresee(request.commit))
        case Commit() if all(map(is_safe, request.paths())):
            return output.swap(request).encode()
    raise TaskError(_REFUSAL)
