from collections.abc import Iterable, Iterator
from typing import final

from mapreduce.core.native import Stream, Writer

@final
class KeyCutter:
    def __init__(self, separator: bytes, fields: int, joiner: bytes) -> None: ...
    def rejoin(self, text: bytes) -> bytes: ...

@final
class StreamingCodec:
    def __init__(
        self,
        cutter: KeyCutter,
        separator: bytes,
        sorted_by: Iterable[tuple[int, int, int, int, bool, bool]],
        partitioned_by: Iterable[tuple[int, int, int, int, bool, bool]],
        hashes_strings: bool = False,
    ) -> None: ...
    def encode(self, text: bytes, writer: Writer) -> None: ...
    def decode(self, stream: Stream, chunk_bytes: int) -> Iterator[bytes]: ...
