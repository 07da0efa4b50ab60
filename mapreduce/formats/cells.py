"""Values of Parquet that Python has no type for. They must survive the shuffle unchanged.

Outputs of the `Pickle` writer name these classes by their module, so this file must keep its path.
"""

from typing import Any, NamedTuple

from msgspec import Struct


class Map(list[tuple[Any, Any]]):
    """Holds (key, value) pairs that are written as a MAP again. A dict would lose a repeated key."""

    __slots__ = ()


class Interval(NamedTuple):
    """Holds an SQL interval that no timedelta equals, since it has months or single nanoseconds."""

    months: int
    days: int
    nanoseconds: int

    def __lt__(self, other: object) -> bool:
        raise TypeError("intervals with months have no order")

    def isoformat(self) -> str:
        """Return it as an ISO 8601 duration, such as `P1M2DT3.5S`."""
        seconds, nanoseconds = divmod(abs(self.nanoseconds), 10**9)
        fraction = f".{nanoseconds:09}".rstrip(".0")
        sign = "-" if self.nanoseconds < 0 else ""
        return f"P{self.months}M{self.days}DT{sign}{seconds}{fraction}S"


class Ticks(Struct, frozen=True):
    """Holds a date, time or duration as it is stored: a count of the units of its pyarrow type.

    pyarrow's own scalars would not do, since they are pickled by way of `datetime`.
    """

    count: int
    type: Any

    def isoformat(self) -> str:
        """Return it in ISO 8601. Raise ValueError for a duration, or a time that ISO cannot express."""
        import pyarrow

        text: str = pyarrow.array([self.count], self.type).cast("string")[0].as_py()
        if pyarrow.types.is_duration(self.type) or not text[0].isdigit():
            raise ValueError(f"{self} has no ISO form")
        return text.replace(" ", "T")
