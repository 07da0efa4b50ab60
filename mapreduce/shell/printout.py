"""Delivers a job's output as one stream: tasks commit parts to a scratch folder, which the client joins."""

from __future__ import annotations

import io
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from framework.home.scratch import Scratch, explain_damage
from mapreduce.errors import JobFailed
from mapreduce.formats.streams.compression import compression_in
from mapreduce.storage.folder import open_folder
from mapreduce.storage.manifest import MANIFEST, Manifest, Origin, Part, digest_of
from mapreduce.storage.output import Output, OutputRequest

if TYPE_CHECKING:  # They are slow to import, and a printout is made before the engine starts.
    from mapreduce.commands.lines import Chunks
    from mapreduce.planning.builder import PlanBuilder

CHUNK_BYTES = 1 << 18
_SENT_BYTES = 1 << 26  # the most that one call of `sendfile` copies
_SNIFFED_BYTES = 8000  # how much of a file is read to tell text from binary data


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
        scratch = Scratch(builder.engine.scratch_root())
        self.callback(scratch.remove)
        request = OutputRequest(self._name, builder.job, Origin("", "shell"), durable=False)
        output = open_folder(request, scratch.path / "printout")
        builder.descriptor.outputs = [output]
        return output

    def deliver(self, parts: Sequence[str], *, end_line: bool = False) -> None:
        """Join the parts of a job that has succeeded. With `end_line`, a text's last line gets its end."""
        try:
            with _replacing(self._file) if self._file else nullcontext(sys.stdout.buffer) as stream:
                for piece in _pieces(_checked(parts), end_line=end_line):
                    _copy(piece, stream)
                stream.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise JobFailed(f"Cannot write to {self._name}: {error.strerror}.") from None


def joined(files: Iterable[BinaryIO]) -> Chunks:
    """Yield the content of the files, with the line ends that they lack between them, and close them."""
    for piece in _pieces(files):
        while chunk := piece.read(CHUNK_BYTES):
            yield chunk


def _checked(parts: Sequence[str]) -> Iterator[BinaryIO]:
    """Open each part, once it is known to be what its task wrote. The parts are deleted on the way."""
    if not parts:
        return
    path = Path(parts[0]).with_name(MANIFEST)
    try:
        manifest = Manifest.decode(path.read_bytes())
        if not manifest:
            raise ValueError("damaged")
        written = list(zip(map(Path, parts), manifest.parts, strict=True))
        with ThreadPoolExecutor(1) as checker:
            check = checker.submit(_check, *written[0])
            for number, (path, _) in enumerate(written, 1):
                check.result()
                # The next part is checked while this one is copied. No more are, so that it stays in memory.
                if number < len(written):
                    check = checker.submit(_check, *written[number])
                with path.open("rb", buffering=0) as file:
                    path.unlink()
                    yield file
    except (OSError, ValueError) as error:
        raise JobFailed(f"The job must be run again for its output: {explain_damage(path, error)}.") from None


def _check(path: Path, part: Part) -> None:
    """Raise ValueError unless the file is what its task wrote."""
    with path.open("rb", buffering=0) as file:
        if digest_of(file) != part.xxh3 or file.tell() != part.size_bytes:
            raise ValueError("damaged")


def _pieces(files: Iterable[BinaryIO], *, end_line: bool = False) -> Iterator[BinaryIO]:
    """Yield these files, which are closed on the way, and the line ends that they lack.

    A text whose last line has no end gets one if more follows. Binary data is left as it is.
    """
    owes_end = False
    for file in files:
        with file:
            head = file.read(_SNIFFED_BYTES)
            if not head:
                continue
            if owes_end:
                yield io.BytesIO(b"\n")
            file.seek(-1, os.SEEK_END)
            is_binary = b"\0" in head or compression_in(head)
            owes_end = file.read(1) != b"\n" and not is_binary
            file.seek(0)
            yield file
    if end_line and owes_end:
        yield io.BytesIO(b"\n")


def _copy(source: BinaryIO, stream: BinaryIO) -> None:
    """Copy a file to a stream, inside the kernel where that can be done.

    If `sendfile` fails, a plain copy takes over from there, and raises the error if it was a real one.
    """
    stream.flush()
    if sys.platform == "linux":
        with suppress(OSError):
            while os.sendfile(stream.fileno(), source.fileno(), None, _SENT_BYTES):
                pass
    shutil.copyfileobj(source, stream, CHUNK_BYTES)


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
