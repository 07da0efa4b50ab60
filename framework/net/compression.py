"""Compresses bulk data for a network, where that gets it across sooner.

Whoever waits for transfers measures the link. The sender then compresses a sample of what it has, and
compares the time that this took with the time that the saved bytes would have spent on the link. So a fast
link, a slow processor and data that does not shrink are all told by the one test.
"""

import sys
import threading
import time

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SAMPLE_BYTES = 64 << 10
# The time saved must be so many times that of compressing, since the receiver has to decompress too.
LEAST_GAIN = 1.5
_MEMORY = 0.75  # the weight that a link's earlier transfers keep at each new one
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


class BadCompression(ValueError):
    """Some bytes are not what `compress` made, or stand for more than their reader allows."""


class Link:
    """Measures the speed of the way to one place. Large and recent transfers count most."""

    def __init__(self) -> None:
        self._size_bytes = self._seconds = 0.0
        self._lock = threading.Lock()

    def note(self, size_bytes: int, seconds: float) -> None:
        """Take in a transfer: the bytes that crossed the link, and how long they took."""
        with self._lock:
            self._size_bytes = _MEMORY * self._size_bytes + size_bytes
            self._seconds = _MEMORY * self._seconds + max(0, seconds)

    @property
    def bytes_per_s(self) -> float | None:
        """The speed, or None until something has crossed."""
        with self._lock:
            return self._size_bytes / self._seconds if self._size_bytes and self._seconds else None


def is_worth_compressing(sample: bytes, link_bytes_per_s: float) -> bool:
    """Return whether data like the sample would cross a link of this speed sooner if it were compressed."""
    started = time.thread_time()  # The wall clock would also count the wait for the interpreter's lock.
    saved_bytes = len(sample) - len(compress(sample))
    return saved_bytes > LEAST_GAIN * (time.thread_time() - started) * link_bytes_per_s


def compress(data: bytes) -> bytes:
    return zstd.compress(data, options=_OPTIONS)


def decompress(data: bytes, most_bytes: int) -> bytes:
    """Return what `compress` was given, or raise BadCompression. It never makes much over `most_bytes`."""
    decompressor = zstd.ZstdDecompressor()
    try:
        content = decompressor.decompress(data, max_length=most_bytes + 1)
    except zstd.ZstdError as error:
        raise BadCompression(str(error)) from None
    if len(content) > most_bytes or not decompressor.eof or decompressor.unused_data:
        raise BadCompression("it is too long or cut short")
    return content
