"""The folder of a `memo=`, which keeps the result of each call by its record's content.

- `_MEMO` has the format's version, and what of a record its digest covers.
- `_FUNCTION` names the function whose results these are. The user removes it to keep them for another.
- Each **segment** is a sequence of frames, with lengths and checksums. A frame is a record's digest, and
  then a pickle of its pairs and counts. A segment never changes: a task writes a longer one under a new name,
  and then removes the shorter. So a result may be there twice, and is never missing.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import msgspec

from framework.blocks import FIXED_SALT, FrameWriter, read_frames
from framework.executor.context import TaskContext
from mapreduce.frozen import frozen
from mapreduce.storage.digests import digest_of_record
from mapreduce.storage.shelves import Shelf

FORMAT_VERSION = 1
ABOUT, FUNCTION, SUFFIX = "_MEMO", "_FUNCTION", ".memo"
_DIGEST_BYTES = 16


class About(msgspec.Struct):
    """The content of `_MEMO`."""

    format: int
    covers: tuple[str, ...] = ()  # "key", "path", both or neither. The value always counts.


class Function(msgspec.Struct):
    """The content of `_FUNCTION`."""

    name: str
    digest: str


class Segment(NamedTuple):
    """The content of one file of results."""

    content: bytes = b""

    def with_more(self, results: Iterable[tuple[bytes, bytes]]) -> "Segment":
        """Return a longer segment, given the digest and the pickle of each further result."""
        more = io.BytesIO()
        writer = FrameWriter(more, FIXED_SALT)
        writer.size_bytes = len(self.content)
        for digest, result in results:
            writer.write(digest + result)
        return Segment(self.content + more.getvalue())


def results_in(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the digest and the pickle of each result in a segment, and raise BadFrame at any damage."""
    for frame in read_frames(io.BytesIO(content), FIXED_SALT, len(content)):
        yield frame[:_DIGEST_BYTES], frame[_DIGEST_BYTES:]


@frozen
class Memo:
    """Tells a job's tasks how to reach a memo, and how to find a record there."""

    name: str  # as the user gave it
    id: int  # tells it from the job's other memos
    covers: tuple[str, ...]
    reach: Callable[[TaskContext], AbstractContextManager[Shelf]]

    def digest_of(self, key: Any, value: Any, path: str | None) -> bytes:
        others = [{"key": key, "path": path}[name] for name in self.covers]
        return digest_of_record((value, *others))
