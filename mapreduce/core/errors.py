"""The errors that the core raises for pairs and bytes that it cannot take."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast


class BadPair(Exception):
    """A pair that cannot be taken. It is never the fault of one record, so it is not skipped."""


class NotAPair(BadPair):
    """Something that was emitted, but is no tuple or list of two."""

    def __init__(self, item: object) -> None:
        super().__init__(f"expected a (key, value) pair, but got {short_repr(item)}")


class BadKey(BadPair, TypeError):
    """A key whose type, or a part's, cannot be grouped by."""

    def within(self, key: object) -> "BadKey":
        """Return the same error with the whole key named."""
        return BadKey(f"Cannot group by {short_repr(key)}: {self}")


class BadValue(BadPair, TypeError):
    """A value that a built-in reducer cannot take."""


class Unpicklable(BadPair):
    """A value that neither the core nor pickle can turn into bytes."""


class DamagedFrame(ValueError):
    """Bytes that are not what the core wrote: they end early, or hold something impossible."""


ASYNC_HINT = "A function that returns a coroutine must itself be `async def`, or be given in_flight=."


def iterate_pairs(emitted: Any) -> Iterator[Any]:
    """Return an iterator of the pairs that a mapper returned.

    Raise TypeError for something that is not iterable, or whose items would not be the pairs that were meant:
    a string, a mapping or one bare pair.
    """
    if isinstance(emitted, str | bytes | Mapping) or not hasattr(emitted, "__iter__"):
        raise TypeError(f"expected (key, value) pairs, as a list or yielded, but got {short_repr(emitted)}")
    if isinstance(emitted, tuple) and len(emitted) == 2:
        raise TypeError(
            f"expected a list of pairs, but {short_repr(emitted)} reads as one pair; put pairs in [...]"
        )
    return iter(cast(Iterable[Any], emitted))


def short_repr(value: object) -> str:
    """Return the value's repr, cut to fit in a message. A repr that fails gives the type's name."""
    try:
        text = repr(value)
    except Exception:
        text = f"<{type(value).__name__}>"
    return text if len(text) <= 120 else f"{text[:120]}..."
