from collections.abc import Iterator
from typing import Any, final

def csv_rows(
    text: str,
    key: object,
    names: tuple[str, ...],
    constants: dict[str, Any],
    *,
    delimiter: str,
    quoted: bool,
    doubted: bool,
    width: int,
    padding: int,
) -> CsvRows | None: ...

@final
class CsvRows(Iterator[tuple[Any, Any]]):
    def at(self, index: int) -> tuple[Any, Any]: ...
    def __len__(self) -> int: ...
    def __next__(self) -> tuple[Any, Any]: ...
