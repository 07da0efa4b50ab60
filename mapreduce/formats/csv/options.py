"""What the modules of this folder need to know of the user's `Csv`."""

from collections.abc import Iterable
from typing import Protocol


class CsvOptions(Protocol):
    """Holds the arguments of `Csv`, checked. Its methods are those of every `TableWriter`."""

    delimiter: str | None  # None if it is to be found from the first row
    quote: str | None  # "auto" obeys quotes except where they may well be text
    header: bool
    columns: list[str] | None
    skip: int  # how many lines to pass over at the top of each file
    escape_formulas: bool

    def default_columns(self) -> list[str]: ...

    def stored(self, names: Iterable[str]) -> list[str]: ...
