"""One job's scratch, in a folder or under a URL that the client and all workers reach.

The scheduler may repeat an attempt, and each repeat is called a run. A run's blocks lie in one file, which is
named by the run's id.
"""

import os
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem
from msgspec.structs import replace

from framework.blocks import CHUNK_BYTES, BadFrame, Block, framed, locate_range, unframed
from framework.errors import BlockLost, ClusterError, ScratchFull
from framework.net.compression import Link
from framework.system.seekable import Seekable
from mapreduce.engines.external.packing import is_packed, pack, unpack
from mapreduce.storage.retries import retry
from mapreduce.storage.urls import connect, explained

ADVICE = "Give scratch= a folder or URL that the client and all workers can read and write."
PULLS_AT_ONCE = 16
REQUEST_BYTES = 8 * CHUNK_BYTES


class SharedScratch:
    """Holds a job's blocks, and the small checksummed files that its client and workers exchange."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._is_folder = os.path.isabs(location)
        with self._errors():
            fs, root = (fsspec.filesystem("file"), location) if self._is_folder else connect(location)
        self._fs: Any = fs
        self._root: str = root
        self._uplink = Link()

    def make(self) -> None:
        """Create the scratch's folder, on a file system that has folders."""
        if not self._is_folder and not self._fs.async_impl:  # Object stores have no folders.
            with self._errors():
                retry(self._fs.makedirs, self._root, exist_ok=True)

    def write(self, name: str, content: bytes) -> None:
        """Write a small file whole."""
        with self._errors():
            retry(self._fs.pipe_file, self._path(name), framed(content))

    def read(self, name: str) -> bytes:
        """Return the content of a small file, or raise ClusterError."""
        content = self.peek(name)
        if content is None:
            raise ClusterError(f"{self.location}/{name} is damaged.")
        return content

    def peek(self, name: str) -> bytes | None:
        """Return the content of a small file, or None until it has been written whole."""
        with self._errors():
            stored: bytes = retry(self._fs.cat_file, self._path(name))
        with suppress(BadFrame):
            return unframed(stored)
        return None

    def reserve(self, name: str) -> None:
        """Create a placeholder for a file that another machine will write.

        If this machine looked for the file too early, NFS would remember that it was missing.
        """
        with self._errors():
            retry(self._fs.pipe_file, self._path(name), b"\0")

    def remove(self, *names: str) -> None:
        """Delete files if that can be done."""
        for name in names:
            with suppress(Exception):  # What is left goes with the rest at the end.
                self._fs.rm_file(self._path(name))

    def clear(self) -> None:
        """Delete the whole scratch if that can be done."""
        with suppress(Exception):  # That is no reason to fail a job that has ended.
            retry(self._fs.rm, self._root, recursive=True)

    def take_blocks(self, path: Path, run: str) -> None:
        """Move the file of blocks that one run of an attempt wrote here, from the worker's own scratch."""
        with self._errors():
            if self._is_folder:
                shutil.move(path, self._path(run), shutil.copyfile)
            else:
                self._upload(path, run)
                path.unlink()

    def _upload(self, path: Path, run: str) -> None:
        """Copy a file of blocks to the URL, compressed if the earlier uploads show that this pays."""
        with ExitStack() as cleanup:
            speed = self._uplink.bytes_per_s
            if speed and not isinstance(self._fs, LocalFileSystem):
                # With no room for a copy, the file goes as it is. So does a damaged one, for its reader to
                # report.
                with suppress(OSError, ScratchFull, BlockLost):
                    folder = cleanup.enter_context(TemporaryDirectory(dir=path.parent))
                    path = pack(path, run, speed, Path(folder))
            started = time.monotonic()
            retry(self._fs.put_file, str(path), self._path(run))
            self._uplink.note(path.stat().st_size, time.monotonic() - started)

    def blocks(self, runs: Sequence[str], numbers: range, into: Path) -> list[Block]:
        """Return each run's blocks with these numbers that are not empty, or raise BlockLost.

        In a folder they are read where they are. From a URL they are copied to the new folder `into`.
        """
        lost: list[BlockLost] = []

        def find(run: str) -> list[Block]:
            try:
                if self._is_folder:
                    return locate_range(self._path(run), run, numbers)
                return self._download(run, numbers, into / run)
            except BlockLost as error:
                lost.append(error)
                return []

        into.mkdir()
        with ThreadPoolExecutor(PULLS_AT_ONCE) as threads:
            found = list(map(find, runs) if self._is_folder else threads.map(find, runs))
        if lost:  # All are named at once, since finding them one by one would use up the reader's tries.
            raise BlockLost.of_all(lost)
        return [block for blocks in found for block in blocks]

    def _download(self, run: str, numbers: range, path: Path) -> list[Block]:
        """Copy some of a run's blocks to `path`. Those that lie close together come in one request."""
        remote = self._path(run)
        reading = partial(explained, lambda text: BlockLost(text.rstrip("."), (run,)), "cannot read", remote)
        with reading():
            file = _RemoteFile(self._fs, remote)
            blocks = locate_range(remote, run, numbers, lambda *_: cast(BinaryIO, file))
        if not blocks:
            return []
        in_file_order = sorted(blocks, key=attrgetter("offset"))
        start, end = in_file_order[0].offset, in_file_order[-1].end
        position = start
        with path.open("wb") as copy:
            for block in in_file_order:
                position = max(position, block.offset)
                while position < block.end:
                    with reading():
                        chunk = file.fetch(position, min(end, position + REQUEST_BYTES))
                    copy.seek(position - start)
                    copy.write(chunk)
                    position += REQUEST_BYTES
        copies = [replace(block, path=str(path), offset=block.offset - start) for block in blocks]
        if not is_packed(copies[0]):
            return copies
        originals = unpack(copies, path.with_name(f"{path.name}.unpacked"))
        path.unlink()
        return originals

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _errors(self) -> AbstractContextManager[None]:
        """Turn the file system's errors into a ClusterError with advice."""
        return explained(
            lambda text: ClusterError(f"{text} {ADVICE}"), "Cannot use the scratch", self.location
        )


class _RemoteFile(Seekable):
    """A file behind a URL, with no buffer: each read is one request."""

    def __init__(self, fs: Any, path: str) -> None:
        super().__init__(retry(fs.size, path))
        self._fs, self._path = fs, path

    def fetch(self, start: int, end: int) -> bytes:
        """Return the bytes between two positions."""
        return retry(self._fs.cat_file, self._path, start=start, end=end) if start < end else b""

    def read_some(self, most_bytes: int) -> bytes | memoryview:
        return self.fetch(self._position, min(self._position + most_bytes, self._size_bytes))
