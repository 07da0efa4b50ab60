"""Keeps the blobs of one disk, in a flat folder that any process on the machine may use.

A copy's name ends in PARTIAL while it is written, and in DAMAGED once it has failed a check. A bundle is a
blob of derived files, which tasks have made from an input and can make again. An index beside it lists them.
"""

import errno
import os
import re
import socket
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from framework.protocol import store_messages as messages
from framework.protocol.store_messages import DAMAGED, PARTIAL, BlobChunk, Bundle, Holder, StoreReply
from framework.roles.metadata.derived import PREFIX
from framework.store.blobs import BATCH_BYTES, FRAME_BYTES, Damaged, unframe
from framework.store.index import decode_index, encode_index
from framework.system.durability import flush_path

HOST = socket.gethostname()
FOLDER = "store-v1"  # The number is that of the blobs' format.
INDEX = ".index"
SYNCS_AT_ONCE = 16  # A file system commits together the flushes that wait together.

_is_ours = re.compile(rf"\w+-[0-9a-f]+({re.escape(PARTIAL)}|{re.escape(DAMAGED)})?").fullmatch


class BlobDirectory:
    """Reads, writes and checks the blobs in one folder."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    @staticmethod
    def of(node: Path) -> "BlobDirectory":
        """Return the directory in a worker's folder, and make it if it is not there."""
        if not (node / FOLDER).exists():
            (node / FOLDER).mkdir(parents=True, exist_ok=True)
            for parent in (node, node.parent):
                flush_path(parent)
        return BlobDirectory(str(node / FOLDER))

    def path(self, name: str) -> str:
        """Return the path of a copy. Raises OSError for a name that no copy can have."""
        if not _is_ours(name):
            raise OSError(errno.EINVAL, f"{name!r} is no blob's name")
        return f"{self.folder}/{name}"

    def names(self) -> set[str]:
        """Return the names of all its copies, the partial and the damaged ones too."""
        return set(filter(_is_ours, os.listdir(self.folder)))

    def answer(self, request: messages.WorkerRequest) -> StoreReply:
        """Carry out a request, and return the reply. An error of the disk becomes a refusal."""
        try:
            match request:
                case messages.Put():
                    self._put(request)
                    return messages.Done()
                case messages.Get():
                    with self._open(request.blob) as file:
                        file.seek(request.frame * FRAME_BYTES)
                        return messages.BlobFrames(file.read(request.count * FRAME_BYTES))
                case messages.GetSmall():
                    return messages.SmallBlobs(tuple(self._read_small(request.blobs)))
                case messages.Check():
                    bad = tuple(blob for blob in request.blobs if not all(self.check(blob)))
                    return messages.Checked(bad)
        except OSError as error:
            return messages.Refusal(f"{self.folder} on {HOST}: {error.strerror}")

    def check(self, blob: str) -> Iterator[bool]:
        """Read a copy, yielding True for each good frame and then False if it is damaged or missing.

        A damaged copy is set aside, and then repaired like a lost one.
        """
        with suppress(FileNotFoundError), open(self.path(blob), "rb") as file:
            try:
                for number in count():
                    frame = file.read(FRAME_BYTES)
                    unframe(blob, number, 1, frame)
                    yield True
                    if len(frame) < FRAME_BYTES:
                        return
            except (Damaged, OSError) as error:
                if isinstance(error, OSError) and error.errno != errno.EIO:
                    raise  # Such an error does not mean that the copy is damaged.
            # The scrub takes hours over a large file, which may have been repaired since.
            if os.path.samestat(os.fstat(file.fileno()), os.stat(self.path(blob))):
                self._set_aside(blob)
        yield False

    def bundle(self, blob: str) -> Bundle | None:
        """Return what a blob of derived files holds.

        If its index is missing or damaged, delete the blob and return None.
        """
        try:
            return decode_index(Path(self.path(blob) + INDEX).read_bytes())
        except (FileNotFoundError, Damaged):
            self.delete(blob)
            return None

    def delete(self, name: str) -> None:
        """Delete a copy and its index, if they are there."""
        for path in (self.path(name) + INDEX, self.path(name)):
            with suppress(FileNotFoundError):
                os.unlink(path)

    def _open(self, blob: str) -> BinaryIO:
        """Open a blob, or failing that its damaged copy.

        Readers check each frame, so the good ones of a damaged copy are of use.
        """
        damaged = self.path(blob + DAMAGED)
        only_damaged = not os.path.exists(self.path(blob)) and os.path.exists(damaged)
        return open(damaged if only_damaged else self.path(blob), "rb")

    def _read_small(self, blobs: Iterable[str]) -> Iterator[bytes]:
        """Yield the frames of each blob until a batch is full. A large or unreadable blob gets none."""
        size_bytes = 0
        for blob in blobs:
            frames = b""
            # The reader asks for such a blob again by itself, and then hears what is wrong.
            with suppress(OSError), open(self.path(blob), "rb", buffering=0) as file:
                if os.fstat(file.fileno()).st_size < BATCH_BYTES:
                    frames = file.readall()
            yield frames
            size_bytes += len(frames)
            if size_bytes >= BATCH_BYTES:
                return

    def _set_aside(self, blob: str) -> None:
        """Take a damaged copy out of use. Derived files can be made again, so they are deleted."""
        if blob.startswith(PREFIX):
            self.delete(blob)
        else:
            os.replace(self.path(blob), self.path(blob + DAMAGED))

    def _put(self, put: messages.Put) -> None:
        """Write pieces of blobs, and give each blob that is then whole its name once it is on the drive."""
        # A whole copy never changes, so a piece for one has been sent twice.
        pieces = [piece for piece in put.pieces if not os.path.exists(self.path(piece.blob))]
        whole = [self.path(piece.blob) for piece in pieces if piece.last]
        try:
            for piece in pieces:
                self._write(piece)
        except OSError:  # The sender will try another worker, so free the space.
            for piece in pieces:
                self.delete(piece.blob + PARTIAL)
            raise
        if not whole:
            return
        if put.bundle:  # Derived files can be made again, so they are not flushed to the drive.
            Path(self.path(put.bundle.blob) + INDEX).write_bytes(encode_index(put.bundle))
        else:
            with ThreadPoolExecutor(SYNCS_AT_ONCE) as pool:
                list(pool.map(flush_path, (path + PARTIAL for path in whole)))
        for path in whole:
            os.replace(path + PARTIAL, path)
        if not put.bundle:
            flush_path(self.folder)

    def _write(self, piece: BlobChunk) -> None:
        """Write one piece into its blob's partial copy."""
        flags = os.O_WRONLY if piece.offset else os.O_WRONLY | os.O_CREAT
        with open(os.open(self.path(piece.blob + PARTIAL), flags, 0o600), "wb") as file:
            if file.seek(0, os.SEEK_END) < piece.offset:
                raise OSError(errno.EIO, "a copy was cut short while it was being written")
            file.seek(piece.offset)
            file.write(piece.frames)
            if piece.last:
                file.truncate()


def offline_holder(folder: Path) -> Holder:
    """Return the holder for a stopped worker's directory, which clients read and write directly."""
    return Holder(folder.parent.name, HOST, str(folder), str(folder))
