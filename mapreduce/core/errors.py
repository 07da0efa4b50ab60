"""What the core refuses."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast


class BadPair(Exception):
    """A pair that cannot be taken. It is never the fault of one record, so it is not skipped."""


class NotAPair(BadPair):
    def __init__(self, item: object) -> None:
        super().__init__(f"expected a (key, value) pair, but got {short_repr(item)}")


class BadKey(BadPair, TypeError):
    def within(self, key: object) -> "BadKey":
        return BadKey(f"Cannot group by {short_repr(key)}: {self}")


class BadValue(BadPair, TypeError):
    """One that a built-in reducer cannot take."""


class Unpicklable(BadPair):
    pass


class Unloadable(BadPair):
    """A value that pickles, but cannot be loaded again."""

    def __init__(self, value: object, error: Exception) -> None:
        super().__init__(f"{short_repr(value)} cannot be unpickled: {type(error).__name__}: {error}")


class DamagedFrame(ValueError):
    pass


def iterate_pairs(emitted: Any) -> Iterator[Any]:
    """Refuses what would iterate as something other than the pairs that were meant."""
    if isinstance(emitted, str | bytes | Mapping) or not hasattr(emitted, "__iter__"):
        raise TypeError(f"expected (key, value) pairs, as a list or yielded, but got {short_repr(emitted)}")
    if isinstance(emitted, tuple) and len(emitted) == 2:
        raise TypeError(
            f"expected a list of pairs, but {short_repr(emitted)} reads as one pair; put pairs in [...]"
        )
    return iter(cast(Iterable[Any], emitted))


def short_repr(value: object) -> str:
    try:
        text = repr(value)
    except Exception:
        text = f"<{type(value).__name__}>"
    return text if len(text) <= 120 else f"{text[:120]}..."
