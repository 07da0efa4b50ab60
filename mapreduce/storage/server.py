"""On the client: serves one job's input to workers that cannot see it, and receives its output."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from framework.errors import TaskError, sendable
from mapreduce.storage.commits import Commit
from mapreduce.storage.folder import Folder
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.layout import is_safe
from mapreduce.storage.local import open_unchanged
from mapreduce.storage.output import Committed, Output
from mapreduce.storage.served import AtFolder, FileCall, FileReply, Foresee, ReadFile, RemoveFile, WriteFile

_REFUSAL = "Job failed: a task asked the client for a file that is not part of the job."


@dataclass
class FileServer:
    """Gives out only the files that the job listed, and writes only inside its staging folders."""

    _files: Mapping[str, InputFile]
    _outputs: Sequence[Output]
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
        if isinstance(call, AtFolder):
            for output in self._outputs:
                if isinstance(output, Folder) and os.fsencode(output.path) == call.path:
                    return _answer_at(output, call)
        elif file := self._files.get(os.fsdecode(call.location)):
            with open_unchanged(file) as stream:
                stream.seek(call.offset)
                return stream.read(call.size_bytes)
        raise TaskError(_REFUSAL)


def _answer_at(output: Folder, at: AtFolder) -> bytes:
    match call := at.call:
        case ReadFile() if b"/" not in call.location:
            with output.errors(), (output.staging / os.fsdecode(call.location)).open("rb") as staged:
                return os.pread(staged.fileno(), call.size_bytes, call.offset)
        case RemoveFile() if "/" not in call.staged:
            (output.staging / call.staged).unlink(missing_ok=True)
            return b""
        case WriteFile() if "/" not in call.staged:
            path = output.staging / call.staged
            with output.errors(), open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as stream:
                stream.seek(call.offset)
                stream.write(call.data)
                if call.last:
                    output.seal(stream)
            return b""
        case Foresee():
            return msgspec.msgpack.encode(output.foresee(call.commit))
        case Commit() if all(map(is_safe, call.paths())):
            return output.swap(call).encode()
    raise TaskError(_REFUSAL)
