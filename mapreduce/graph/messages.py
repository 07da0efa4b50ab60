"""What can be an id, and how a message travels.

A small immutable message travels as it is, and may be shared among its receivers. Any other is "sealed":
pickled when it is sent, and unpickled for each receiver, so that none can change another's copy.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from mapreduce.core.errors import short_repr
from mapreduce.shuffle.frames import dumps, loads
from mapreduce.shuffle.keys import BadKey, canonical, has_nan
from mapreduce.shuffle.pages import ListLike

USUAL_IDS = frozenset({str, int})
NUMBERS = frozenset({float, int, bool})
SMALL_CHARS = 100
SMALL_FIELDS = 4


def check_id(vertex_id: Any) -> None:
    try:
        if has_nan(canonical(vertex_id)):
            raise ValueError(f"{short_repr(vertex_id)} cannot be an id, since NaN equals nothing")
    except BadKey as error:
        raise TypeError(f"{short_repr(vertex_id)} cannot be an id: {error}") from None


def wrap(message: Any) -> Any:
    """Gives bytes exactly when it seals, and never None."""
    fields = message if type(message) is tuple and len(message) <= SMALL_FIELDS else (message,)
    for field in fields:
        if type(field) not in NUMBERS and (type(field) is not str or len(field) > SMALL_CHARS):
            return dumps(message)
    return message


def unwrap(message: Any) -> Any:
    return loads(message) if type(message) is bytes else message


class Unwrapping(ListLike):
    """For messages that are on disk."""

    def __init__(self, messages: Sequence[Any]) -> None:
        self._messages = messages

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[Any]:
        return map(unwrap, self._messages)

    def __getitem__(self, index: Any) -> Any:
        found = self._messages[index]
        return list(map(unwrap, found)) if isinstance(index, slice) else unwrap(found)
