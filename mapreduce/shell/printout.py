"""Delivers a job's output as one stream: tasks commit parts to a scratch folder, which the client joins.

A printout is made before the engine starts its processes, so what is slow to import is imported only later.
"""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from mapreduce.errors import JobFailed

if TYPE_CHECKING:
    from mapreduce.planning.builder import PlanBuilder
    from mapreduce.storage.output import Output


class Printout(ExitStack):
    """Gives a job a folder for its parts, and delivers them to stdout or a file. Closing removes them."""

    def __init__(self, file: str | None = None) -> None:
        super().__init__()
        if file in ("-", "/dev/stdout"):
            file = None
        if file is not None:
            _check_writable(file)
        self._file, self._name = file, file or "stdout"

    def open(self, builder: PlanBuilder) -> Output:
        """Make the scratch folder the job's output, and return that."""
        from framework.home.scratch import Scratch
        from mapreduce.storage.folder import open_folder
        from mapreduce.storage.manifest import Origin
        from mapreduce.storage.output import OutputRequest

        scratch = Scratch(builder.engine.scratch_root())
        self.callback(scratch.remove)
        request = OutputRequest(self._name, builder.job, Origin("", "shell"), durable=False)
        output = open_folder(request, scratch.path / "printout")
        builder.descriptor.outputs = [output]
        return output

    def deliver(self, parts: Sequence[str], *, end_line: bool = False) -> None:
        """Join the parts of a job that has succeeded. With `end_line`, a text's last line gets its end."""
        from mapreduce.shell.concatenation import move_parts

        try:
            with _replacing(self._file) if self._file else nullcontext(sys.stdout.buffer) as stream:
                move_parts(parts, stream, end_line=end_line)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise JobFailed(f"Cannot write to {self._name}: {error.strerror}.") from None


def _check_writable(name: str) -> None:
    """Refuse an output that `_replacing` could not write, before any work is done for it."""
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
    """Open a stream whose content replaces that of a file.

    The file has its old content until the new is whole, since it may be the only copy of the input.
    """
    if _is_stream(name):
        with open(name, "ab") as stream:
            yield stream
        return
    path = Path(os.path.realpath(name))
    new = path.with_name(f".br-{os.urandom(4).hex()}")
    try:
        with new.open("xb") as file:
            replaces = path.exists()
            if replaces:
                shutil.copymode(path, new)
            yield file
            if replaces:
                file.flush()
                os.fsync(file.fileno())
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)


def _is_stream(name: str) -> bool:
    """Return whether this is a device, pipe or descriptor, which is written to and cannot be replaced."""
    return name.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(name) and not os.path.isfile(name))
