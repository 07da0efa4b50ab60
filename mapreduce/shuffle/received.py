"""A partition's groups, as they arrive in frames."""

from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import Any

from mapreduce.shuffle.columns import from_column
from mapreduce.shuffle.counts import CHUNK_VALUES
from mapreduce.shuffle.frames import cut, loads
from mapreduce.shuffle.groups import GROUP_BYTES, POINTER_BYTES, Chunk, Groups
from mapreduce.shuffle.memory import weigh_all

CHUNK_KEYS = 4096


class Received(Groups):
    """Counts are added up, and become values as late as their order allows. Read it with `chunks`."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: dict[Any, int] = {}  # of `_counted`, which follow a key's values in the table
        self._counted: int | None = None
        # So that values are freed in the order of their addresses. In key order, each would miss the cache.
        self._arrived: list[list[Any]] = []

    def add_frame(self, frame: bytes) -> None:
        before_bytes = self.size_bytes
        match loads(frame):
            case "pairs", keys, values:
                self._add_columns(list(from_column(keys)), list(from_column(values)))
            case "groups", keys, lists:
                self._expand(filter(self._counts.__contains__, keys))
                self._add_weighed(keys, lists)
            case "counts", keys, counts, value:
                self._add_counts(keys, counts, value)
        self.size_bytes = max(self.size_bytes, before_bytes + len(frame) // 2)

    def add_pairs(self, pairs: list[Any]) -> None:
        self._expand()
        super().add_pairs(pairs)

    def _expand(self, keys: Iterable[Any] | None = None) -> None:
        """Move the counts of these keys, or of all, into the table."""
        table, pop = self.table, self._counts.pop
        for key in list(self._counts) if keys is None else keys:
            table[key].extend(repeat(self._counted, pop(key)))
        if keys is None:
            self._counts.clear()  # or each later frame would walk the places that they had

    def chunks(self, keys: list[Any]) -> Iterator[Chunk]:
        """Can be read once. Counts become lists a few keys at a time, and go with their chunk."""
        table, counts = self.table, self._counts
        if not counts:
            for start in range(0, len(keys), CHUNK_KEYS):
                some = keys[start : start + CHUNK_KEYS]
                yield some, list(map(table.__getitem__, some))
            return
        for part in cut(map(counts.get, keys, repeat(0)), CHUNK_VALUES):
            self._expand(filter(counts.__contains__, some := keys[part]))
            yield some, list(map(table.pop, some))

    def _add_columns(self, keys: list[Any], values: list[Any]) -> None:
        self._expand()
        self._append(lambda: zip(keys, values, strict=True))
        self._weigh_values(len(values), [values[0], values[len(values) // 2]])
        self._arrived.append(values)
        self.size_bytes += POINTER_BYTES * len(values)

    def _add_weighed(self, keys: list[Any], lists: list[list[Any]]) -> None:
        known = len(self.table)
        self._weigh_values(sum(map(len, lists)), [group[0] for group in lists[:: len(lists) // 8 + 1]])
        self.add_groups(keys, lists)
        self.size_bytes += (len(self.table) - known) * _group_bytes(keys)

    def _add_counts(self, keys: list[Any], counts: list[int], value: int | None) -> None:
        if (value, type(value)) != (self._counted, type(self._counted)):
            self._expand()
            self._counted = value
        held, known, values = self._counts, len(self._counts), sum(counts)
        get = held.get
        for key, count in zip(keys, counts, strict=True):
            held[key] = get(key, 0) + count
        for key in islice(reversed(held), len(held) - known):
            self.table.setdefault(key, [])  # now, since of equal keys the first seen is kept
        self.size_bytes += (len(held) - known) * _group_bytes(keys)
        self.size_bytes += values * POINTER_BYTES
        self.values += values


def _group_bytes(keys: list[Any]) -> int:
    """What one of these keys takes in the table, without its values."""
    return GROUP_BYTES + weigh_all(keys) // len(keys)
