"""What the writing of Parquet needs to know of the user's `Parquet`."""

from collections.abc import Iterable
from typing import Any, Protocol

from mapreduce.formats.columns.table_writer import Columns


class ParquetOptions(Protocol):
    """Holds the arguments of `Parquet`, checked. Its methods are those of every `TableWriter`."""

    columns: list[str] | None
    types: dict[str, Any]  # pyarrow's, by column
    key: Columns | None
    value: Columns | None
    codec: str | None  # what the user gave as `compression`
    is_ipc: bool

    def default_columns(self) -> list[str]: ...

    def stored(self, names: Iterable[str]) -> list[str]: ...
