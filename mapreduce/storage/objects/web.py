"""Reads files from a web server, and asks for their bytes as stored, with no compression added on the way."""

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

from mapreduce.storage.objects.base import CHUNK_BYTES, ObjectInfo, Objects

SILENCE_S = 60
MOST_DOWNLOADS = 4  # how often a file is fetched whose end only another download can confirm


class WebObjects(Objects):
    """Makes requests of a web server, which has files and no folders."""

    def __init__(self, system: Any) -> None:
        from aiohttp import ClientTimeout

        # By default aiohttp gives a whole download five minutes, and decodes it with no check of its end.
        timeout = ClientTimeout(total=None, sock_connect=SILENCE_S, sock_read=SILENCE_S)
        options = {"timeout": timeout, **system.storage_options, "auto_decompress": False}
        options["headers"] = {**options.get("headers", {}), "Accept-Encoding": "identity"}
        super().__init__(type(system)(**options))

    def serves_ranges(self, entry: ObjectInfo) -> bool:
        """Return whether the server gives a range of this file, by asking for its last byte."""

        def last_byte(size_bytes: int) -> bytes:
            with self.system.open(entry.path, "rb", cache_type="none") as file:
                file.seek(size_bytes - 1)
                return bytes(file.read(1))

        try:
            return bool(entry.size_bytes) and len(self._retried(last_byte, entry.size_bytes)) == 1
        except ValueError:  # This is how fsspec says that the server has ignored the range.
            return False

    def save(self, entry: ObjectInfo, create: Callable[[], AbstractContextManager[BinaryIO]]) -> str:
        """Download a whole file. Returns the Content-Encoding that it still has.

        If the server tells no length, the file is fetched again until its largest size so far comes a second
        time.
        """

        def save() -> tuple[str, int | None]:
            """Download once. Return the encoding, and the size, or None if no check of that is needed."""
            with create() as file, self.system.open(entry.path, "rb", block_size=0) as source:
                shutil.copyfileobj(source, file, CHUNK_BYTES)
                headers = source.r.headers
            encoding: str = headers.get("Content-Encoding", "").lower().removeprefix("identity")
            # aiohttp notices when a body with a length or chunks is cut short. Any other just ends.
            if encoding or "Content-Length" in headers or "Transfer-Encoding" in headers:
                return encoding, None
            if entry.size_bytes not in (None, file.tell()):
                raise ConnectionError(f"the server sent {file.tell():,} of its {entry.size_bytes:,} bytes")
            if entry.size_bytes is None:
                return encoding, file.tell()
            return encoding, None

        sizes: list[int] = []
        for _ in range(MOST_DOWNLOADS):
            encoding, size_bytes = self._retried(save)
            if size_bytes is None or size_bytes == max(sizes, default=None):
                return encoding
            sizes.append(size_bytes)
        raise ValueError(
            "the server tells no length, and each download has another, so none is known to be whole. "
            "Download it first"
        )
