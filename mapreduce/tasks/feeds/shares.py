"""One compressed file, shared among tasks that each decompress it from the start.

- Each task's reader gets the same decompressed bytes in the same chunks, whose size is ours and no library's.
- A batch, a bad record or a statistic belongs to the task whose range has the last chunk that was read.
- The ranges are in order and the last has no end, so a poor estimate of the size costs only balance.
- The last task reads every byte, and so meets any damage.
"""

import math
from collections import Counter, deque
from collections.abc import Iterator

from mapreduce.core.native import Peekable
from mapreduce.formats.base.reader import Batch, Reader
from mapreduce.formats.streams.compression import plain_size
from mapreduce.formats.streams.source import Source, Split

SAMPLE_BYTES = 1 << 20


def estimate_plain_bytes(source: Source) -> int:
    """Guess a file's size once decompressed, from its beginning. A whole pass could outlast the map."""
    assert source.compression
    source.stored.seek(0)
    sample = source.stored.read(SAMPLE_BYTES)
    return plain_size(sample, source.compression) * source.split.file.size_bytes // max(1, len(sample))


class Share(Source):
    """Gives a reader the whole file, and passes on only the fraction of its batches that the split is."""

    def __init__(self, source: Source) -> None:
        split, size_bytes = source.split, source.split.file.size_bytes
        super().__init__(
            Split(split.file, 0, size_bytes),
            source.stored,
            source.encoding,
            source.errors,
            source.advance,
            self._reject_if_ours,
            spills=source.spills,
            integer_columns=source.integer_columns,
        )
        self._source, self._reported = source, split.start
        self._start = split.start * split.plain_bytes // size_bytes
        self._end = split.end * split.plain_bytes // size_bytes if split.end < size_bytes else math.inf
        self.wants = source.wants
        self._move_to(0)

    def batches(self, reader: Reader) -> Iterator[Batch]:
        for batch in reader.batches(self):
            if self._position >= self._end:
                return
            if self._is_ours:
                yield batch
            elif not isinstance(batch.records, Peekable):
                deque(batch.records, maxlen=0)  # A lazy reader moves on only as its records are taken.

    def chunks(self) -> Iterator[bytes]:
        """Yield the decompressed chunks, and keep track of whether the present one is this task's."""
        for chunk in super().chunks():
            yield chunk
            self._move_to(self._position + len(chunk))

    def _move_to(self, position: int) -> None:
        self._position = position
        self._is_ours = self._start <= position < self._end
        self.stats = self._source.stats if self._is_ours else Counter()

    def _reject_if_ours(self, place: str, reason: str) -> None:
        if self._is_ours:
            self._source._reject(place, reason)
