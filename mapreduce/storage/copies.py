"""Input that the client must save before tasks can read it, such as Items, a pipe or a download."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from msgspec.structs import replace

from framework.blocks import CHUNK_BYTES
from framework.executor.spools import create_stream
from framework.home.scratch import explain_unwritable
from mapreduce.errors import JobFailed
from mapreduce.storage import local
from mapreduce.storage.inputs import InputFile


class Copy:
    """A file of frames in the submitter's scratch. Once written, it can stand for a path in an input."""

    file: InputFile

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name

    def __fspath__(self) -> str:
        return str(self._path)

    @contextmanager
    def create(self) -> Iterator[BinaryIO]:
        """Give a stream that takes the whole content. A second call starts again."""
        with create_stream(self._path, self._guard) as stream:
            yield cast(BinaryIO, stream)
            stream.finish()
        stored = local.describe(str(self._path))
        stamp = stored.stamp._replace(salt=stream.salt)
        self.file = replace(stored, name=self._name, size_bytes=stream.size_bytes, stamp=stamp)

    def save(self, source: BinaryIO | io.BufferedIOBase) -> None:
        """Take the rest of a stream as the content."""
        with self.create() as stream:
            shutil.copyfileobj(source, stream, CHUNK_BYTES)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Fail the job with an explanation if the scratch folder cannot be written."""
        try:
            yield
        except OSError as error:
            raise JobFailed(f"Cannot save {self._name}: {explain_unwritable(self._path, error)}") from None
