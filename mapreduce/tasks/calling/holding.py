"""Holds records whose mapper may be called on them more than once, and long after they were read."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mapreduce.config import Pair
from mapreduce.core.pickling import dumps, loads
from mapreduce.errors import in_file
from mapreduce.sizes import count_of

_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None)})


class HeldRecord(NamedTuple):
    """A record, with what is needed to say where it came from."""

    key: Any
    value: Any
    path: str | None
    locate: Callable[[int], str]
    number: int  # its index in the reader's batch, which `locate` puts into words
    again: Callable[[int], Pair] | None  # makes it anew from that index, if the batch can

    def __str__(self) -> str:
        return in_file(self.path, self.locate(self.number), key=self.key, record=self.value)


class HeldRecords:
    """Keeps some records as they were read. `rows` are positions among them.

    The mapper may change what it is given, so each call after the first gets copies.
    """

    def __init__(self, records: list[HeldRecord]) -> None:
        self.records = records
        self.are_lost = False  # The mapper may change them, and they could not be copied.
        self._pairs = [(record.key, record.value) for record in records]
        self._pickles: list[bytes] = []
        self._is_first_call = True
        kinds = {type(part) for pair in self._pairs for part in pair}
        if not (kinds <= _IMMUTABLE or all(record.again for record in records)):
            try:
                self._pickles = list(map(dumps, self._pairs))
            except Exception:
                self.are_lost = True

    @property
    def size_bytes(self) -> int:
        """About the memory that they take."""
        texts = (value for _, value in self._pairs if isinstance(value, str | bytes))
        return 2 * sum(map(len, self._pickles)) or sum(map(len, texts))

    def original(self, row: int) -> Pair:
        """Return a record as it was read, if that can be done."""
        if again := self.records[row].again:
            return again(self.records[row].number)
        return loads(self._pickles[row]) if self._pickles else self._pairs[row]

    def copies_of(self, rows: Sequence[int]) -> tuple[list[Any], list[Any]]:
        """Return these records' keys and values, in new lists, for a call."""
        pairs = [self._pairs[row] if self._is_first_call else self.original(row) for row in rows]
        self._is_first_call = False
        return [key for key, _ in pairs], [value for _, value in pairs]

    def place_of(self, rows: Sequence[int]) -> str:
        """Say where these records are."""
        if not rows:
            return ""
        first = self.records[rows[0]]
        if len(rows) == 1:
            return str(first)
        return f"the batch of {count_of(len(rows), 'record')} that begins at {first}"
