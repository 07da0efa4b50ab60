"""Publishes derived files: those that a task makes from an input, and leaves in the store for people to see.

They can be made again, so they are written to one worker and stay only while there is room. The files
of one task and one input share a blob, which is called a bundle.
"""

import os
import shutil
import time
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path

from xxhash import xxh3_64

from framework.protocol import store_messages as messages
from framework.protocol.store_messages import BlobChunk, Bundle
from framework.roles.metadata.derived import FILE_BYTES, PREFIX
from framework.roles.metadata.names import normal
from framework.roles.metadata.placement import choose
from framework.store.blobs import DATA_BYTES, BlobWriter
from framework.store.client import Store
from framework.store.upload import new_id, writable

# One bundle may take only an eighth of a worker's room for derived files, or it would push out the others.
BUNDLES_IN_BUDGET = 8


def publish(store: Store, source: str, folder: str, files: Mapping[str, Path | bytes]) -> list[str]:
    """Store files as one bundle, derived from the blob `source`. Returns the names that were left out."""
    usage = store.ask_master(messages.GetUsage(), messages.Usage)
    fitting = _smallest_within(files, usage.settings.derived_bytes // BUNDLES_IN_BUDGET)
    paths = {name: normal(_as_text(name)).lstrip("/") for name in fitting}
    blob, spaces = PREFIX + new_id(), writable(usage)
    own = [space.holder for space in spaces if space.holder.address == store.here]
    holders = own or choose(blob, size_bytes=0, spaces=spaces, copies=1)
    if not (paths and holders):
        return list(files)
    holder, folder, made_at = holders[0], normal(_as_text(folder)), time.time()
    listed: list[tuple[str, int, str]] = []

    def bundle() -> Bundle:
        return Bundle(blob, source, folder, made_at, tuple(listed))

    def send(offset: int, frames: bytes, last: bool) -> None:
        store.ask(holder, messages.Put((BlobChunk(blob, offset, frames, last),), bundle()), messages.Done)

    writer = BlobWriter(blob, send)
    for name, path in paths.items():
        file, start = files[name], writer.size_bytes
        writer.digest = xxh3_64()  # Each file has a checksum of its own.
        with BytesIO(file) if isinstance(file, bytes) else file.open("rb") as content:
            shutil.copyfileobj(content, writer, DATA_BYTES)
        listed.append((path, writer.size_bytes - start, writer.digest.hexdigest()))
    writer.finish()
    store.tell_master(messages.Written(blob, (holder.id,), bundle()))
    return [name for name in files if name not in paths]


def _smallest_within(files: Mapping[str, Path | bytes], room_bytes: int) -> Iterator[str]:
    """Yield the names of the files, smallest first, for as long as they fit in the room."""
    sizes = {
        name: len(file) if isinstance(file, bytes) else file.stat().st_size for name, file in files.items()
    }
    for name in sorted(files, key=lambda name: sizes[name]):
        room_bytes -= sizes[name] + FILE_BYTES
        if room_bytes < 0:
            return
        yield name


def _as_text(name: str) -> str:
    """Return a name with any bytes that are not UTF-8 escaped, since the store's names are text."""
    return os.fsencode(name).decode(errors="backslashreplace")
