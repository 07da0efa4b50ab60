from collections.abc import Callable, Iterator
from typing import final

from mapreduce.core.native import Stream, Writer

@final
class LineStream(Stream):
    def __init__(self, text: bytes) -> None: ...
    def count_into(self, writer: Writer) -> None: ...

@final
class Fields:
    def __init__(self, first: int, last: int | None, separator: bytes | None) -> None: ...

@final
class Dealer:
    def __init__(
        self, writer: Writer, key: Fields | Callable[[bytes], bytes] | None, *, keeps_keys: bool
    ) -> None: ...
    def deal(self, lines: Stream) -> None: ...

def dealt_lines(stream: Stream, chunk_bytes: int) -> Iterator[tuple[bytes, bytes]]: ...
