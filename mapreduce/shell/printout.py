"""A job's output as one stream. Tasks commit parts to a scratch folder, and the client joins them."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from framework.scratch import Scratch
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.storage.folder import open_folder
from mapreduce.storage.manifest import Origin
from mapreduce.storage.output import Output, OutputRequest
from mapreduce.tasks.commit import CommitParts

CHUNK_BYTES = 1 << 18
_SNIFFED_BYTES = 8000


class Printout(ExitStack):
    """Holds the parts until it is closed."""

    def __init__(self, file: str | None = None) -> None:
        super().__init__()
        if file in ("-", "/dev/stdout"):
            file = None
        if file is not None:
            _check_writable(file)
        self._file, self._name = file, file or "stdout"

    def open(self, builder: PlanBuilder) -> Output:
        scratch = Scratch(builder.engine.scratch_root())
        self.callback(scratch.remove)
        request = OutputRequest(self._name, builder.job, Origin("", "shell"), durable=False)
        builder.descriptor.output = open_folder(request, scratch.path / "printout")
        return builder.descriptor.output

    def commit(self, stage: str, builder: PlanBuilder) -> None:
        assert builder.descriptor.output
        builder.add("commit", CommitParts(builder.descriptor.output, (stage,)), 1, [stage])

    def deliver(self, parts: Iterable[str], *, end_line: bool = False) -> None:
        try:
            with _replacing(self._file) if self._file else nullcontext(sys.stdout.buffer) as stream:
                stream.writelines(joined(parts, end_line=end_line))
                stream.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise JobFailed(f"Cannot write to {self._name}: {error.strerror}.") from None


def joined(paths: Iterable[str | Path], *, end_line: bool = False) -> Iterator[bytes]:
    """The bytes of these files, which are deleted on the way.

    A text whose last line has no end gets one if more follows. Data with NUL bytes is left as it is.
    """
    owed = b""
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            os.unlink(path)
            if not (last := file.read(CHUNK_BYTES)):
                continue
            binary = b"\0" in last[:_SNIFFED_BYTES]
            yield owed + last
            while chunk := file.read(CHUNK_BYTES):
                yield (last := chunk)
            owed = b"" if binary or last.endswith(b"\n") else b"\n"
    if end_line:
        yield owed


def append(paths: Iterable[Path], part: BinaryIO) -> int:
    """Returns the number of lines."""
    lines, last = 0, b"\n"
    for last in joined(paths):
        part.write(last)
        lines += last.count(b"\n")
    return lines + (not last.endswith(b"\n"))


def _check_writable(name: str) -> None:
    """So that no work is done for a file that `_replacing` would refuse."""
    path = Path(os.path.realpath(name))
    if "://" in name:
        problem = "the output must be a local file"
    elif path.is_dir():
        problem = "it is a folder"
    elif not _is_stream(name) and not path.parent.is_dir():
        problem = f"there is no folder {path.parent}"
    elif not _is_stream(name) and not os.access(path.parent, os.W_OK):
        problem = f"{path.parent} is not writable"
    elif os.path.exists(name) and not os.access(name, os.W_OK):
        problem = "it is not writable"
    else:
        return
    raise JobFailed(f"Cannot write to {name or repr('')}: {problem}.")


@contextmanager
def _replacing(name: str) -> Iterator[BinaryIO]:
    """The file keeps its old content until the new is whole: it may be the only copy of the input."""
    if _is_stream(name):
        with open(name, "ab") as stream:
            yield stream
        return
    path = Path(os.path.realpath(name))
    new = path.with_name(f".br-{os.urandom(4).hex()}")
    try:
        with new.open("xb") as file:
            if replaces := path.exists():
                shutil.copymode(path, new)
            yield file
            if replaces:
                file.flush()
                os.fsync(file.fileno())
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)


def _is_stream(name: str) -> bool:
    return name.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(name) and not os.path.isfile(name))
