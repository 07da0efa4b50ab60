"""On the client: serves one job's input to workers that cannot see it, and receives its output."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import msgspec

from framework.errors import TaskError, sendable
from mapreduce.storage.folder import Folder
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.local import open_unchanged
from mapreduce.storage.output import Commit, Committed, Output
from mapreduce.storage.served import FileCall, FileReply, ReadFile, RemoveFile, WriteFile


@dataclass
class FileServer:
    """Gives out only the files that the job listed, and writes only inside its staging folder."""

    _files: Mapping[str, InputFile]
    _output: Output | None
    _services: Mapping[str, Callable[[bytes], bytes]]

    def __call__(self, service: str, payload: bytes) -> bytes:
        if service in self._services:
            return self._services[service](payload)
        try:
            reply = FileReply(self._answer(msgspec.msgpack.decode(payload, type=FileCall)))
        except Committed as committed:
            reply = FileReply(committed=committed.manifest)
        except (TaskError, Exception) as error:
            reply = FileReply(error=sendable(str(error)))
        return msgspec.msgpack.encode(reply)

    def _answer(self, call: FileCall) -> bytes:
        output = self._output
        match call:
            case ReadFile(staged=True) if isinstance(output, Folder) and b"/" not in call.location:
                with output.errors(), (output.staging / os.fsdecode(call.location)).open("rb") as staged:
                    return os.pread(staged.fileno(), call.size_bytes, call.offset)
            case RemoveFile() if isinstance(output, Folder) and "/" not in call.staged:
                (output.staging / call.staged).unlink(missing_ok=True)
                return b""
            case ReadFile() if file := self._files.get(os.fsdecode(call.location)):
                with open_unchanged(file) as stream:
                    return os.pread(stream.fileno(), call.size_bytes, call.offset)
            case WriteFile() if isinstance(output, Folder) and "/" not in call.staged:
                path = output.staging / call.staged
                with output.errors(), open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as stream:
                    stream.seek(call.offset)
                    stream.write(call.data)
                    if call.last:
                        output.seal(stream)
                return b""
            case Commit() if isinstance(output, Folder):
                return output.swap(call).encode()
        raise TaskError("Job failed: a task asked the client for a file that is not part of the job.")
