from collections.abc import Callable, Collection, Iterable
from re import Pattern
from typing import Any, NamedTuple, Self, final

from mapreduce.core.leaves.csv import CsvRows
from mapreduce.core.native import Collector, Loop, Peekable

@final
class Shape:
    def __init__(
        self,
        names: tuple[str, ...],
        build: Callable[[tuple[Any, ...]], object],
        is_tuple: bool,
        find_recipe: Callable[[], bytes | None] | None,
    ) -> None: ...

class Records(Peekable):
    def __iter__(self) -> Self: ...
    def __next__(self) -> tuple[Any, Any]: ...

class ListedRecords(Records):
    def at(self, index: int) -> tuple[Any, Any]: ...
    def __len__(self) -> int: ...

@final
class LineRecords(ListedRecords):
    def line(self, index: int) -> str: ...
    def matching(self, pattern: Pattern[str]) -> list[int]: ...
    def joined(self, starts: list[int]) -> LineRecords: ...

@final
class RowRecords(ListedRecords):
    is_only_read: bool
    def __init__(self, key: str, names: tuple[str, ...] | None, width: int, count: int) -> None: ...
    def fill_with(self, column: int, objects: list[Any]) -> None: ...
    def fill_from_csv(self, column: int | None, rows: CsvRows, position: int, kind: type) -> list[int]: ...
    def part(self, start: int, stop: int) -> RowRecords: ...
    def fill_from_arrow(
        self, column: int, layout: str, offset: int, valid: object, data: object, ends: object = ...
    ) -> None: ...

def translating_s() -> float: ...
def line_records(data: bytes, first: int | None) -> LineRecords | None: ...
def json_records(
    lines: LineRecords,
    key: str,
    fields: Collection[str] | None,
    parse: Callable[[str], Any],
    start: int = ...,
) -> ListedRecords: ...
def parts_of_origin(origin: int) -> tuple[int, int]: ...
def frame_records(frame: bytes) -> ListedRecords | None: ...

class TakenLines(NamedTuple):
    text: bytes
    records: int
    first_pair: Any
    first_bytes: int

@final
class Speller:
    def __init__(
        self,
        style: str,
        gaps: list[bytes],
        to_json: Callable[[Any], bytes],
        fields_of: Callable[[Any], tuple[str, ...] | None],
        *,
        order: Iterable[int | None],
        key_width: int | None = ...,
        value_width: int | None = ...,
        names: tuple[str, ...] | None = ...,
        folder_cells: Iterable[int] = ...,
        mistakable: Iterable[bytes] = ...,
        treatments: bytes | None = ...,
        copies_lines: bool = ...,
    ) -> None: ...
    @property
    def size_bytes(self) -> int: ...
    def resume(self, out: Collector, copy: Collector | None) -> None: ...
    def take(self) -> list[TakenLines]: ...

@final
class CompiledLoop(Loop):
    @property
    def passed(self) -> list[int]: ...
    def use(self, program: Any, most_bytes: int, supervisor: Any, races: Any) -> None: ...
    def call_on(self, records: Iterable[tuple[Any, Any]]) -> None: ...
