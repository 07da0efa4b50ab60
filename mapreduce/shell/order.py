"""The order of `LC_ALL=C sort -kC,C`."""

from dataclasses import dataclass

from mapreduce.core.leaves.lines import LineCodec


@dataclass(frozen=True)
class SortOrder:
    """Holds the options of `br` that choose a line's key and the order of keys."""

    column: int = 1
    separator: str | None = None  # one byte, as Latin-1
    numeric: bool = False
    reverse: bool = False
    unique: bool = False

    def codec(self) -> LineCodec:
        """Return the codec whose records sort in this order."""
        separator = self.separator.encode("latin-1") if self.separator else None
        return LineCodec(
            self.column, separator, numeric=self.numeric, reverse=self.reverse, unique=self.unique
        )
