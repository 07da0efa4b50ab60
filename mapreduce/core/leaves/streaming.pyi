from collections.abc import Iterable
from typing import final

from mapreduce.core.leaves.lines import Codec

@final
class KeyCutter:
    def __init__(self, separator: bytes, fields: int, joiner: bytes) -> None: ...
    def rejoin(self, text: bytes) -> bytes: ...

@final
class StreamingCodec(Codec):
    def __init__(
        self,
        cutter: KeyCutter,
        separator: bytes,
        sorted_by: Iterable[tuple[int, int, int, int, bool, bool]],
        partitioned_by: Iterable[tuple[int, int, int, int, bool, bool]],
        hashes_strings: bool = False,
    ) -> None: ...
