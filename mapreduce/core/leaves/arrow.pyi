from collections.abc import Callable
from typing import Any, final

from mapreduce.core.native import Collector

@final
class ArrowColumn:
    def __init__(
        self, kind: type, start: int, valid: Any, offsets: Any, data: Any, objects: list[Any] | None = None
    ) -> None: ...

@final
class ArrowPairs:
    def __init__(
        self,
        out: Collector,
        rows: int,
        keys: list[ArrowColumn],
        values: dict[str, ArrowColumn],
        *,
        is_tuple: bool,
        is_dict: bool,
    ) -> None: ...
    def run(self) -> bool: ...

def arrow_lines(
    rows: int, columns: list[ArrowColumn], gaps: list[bytes], treatments: bytes, spell: Callable[[Any], bytes]
) -> bytes: ...
