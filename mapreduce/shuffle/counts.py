"""Groups whose values are all one number, as in `(word, 1)`. A count stands for each list."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from mapreduce.shuffle.frames import cut, dumps
from mapreduce.shuffle.groups import POINTER_BYTES, Chunk, Grouped, Groups
from mapreduce.shuffle.keys import all_plain

MANY_KEYS = 10_000
RARE_VALUES = 500
CHUNK_VALUES = 1 << 15  # as lists, they stay in the processor's cache


class Counts(Grouped):
    def __init__(self, value: int | None) -> None:
        self.table: Counter[Any] = Counter()
        self._value = value

    def add_pairs(self, pairs: list[Any]) -> bool:
        """False, with nothing added, unless all are pairs of a plain key and that very value."""
        table, constant, known = self.table, self._value, len(self.table)
        try:
            keys = [key for key, value in pairs if value is constant]
            if len(keys) < len(pairs):
                return False
            table.update(keys)
        except (TypeError, ValueError):
            return False  # the job fails, once the slow way has found out why
        if len(table) > known and not all_plain(new := self._weigh_keys_after(known)):
            table.subtract(keys)
            for key in new:
                del table[key]
            return False
        self.size_bytes += POINTER_BYTES * len(keys)
        self.values += len(keys)
        return True

    def to_groups(self) -> Groups:
        groups = Groups()
        groups.table.update(zip(self.table, self._lists(self.table.values()), strict=True))
        groups.size_bytes, groups.values = self.size_bytes, self.values
        return groups

    def sizes(self, contents: Iterable[int]) -> Iterable[int]:
        return contents

    def frames(self, keys: list[Any], contents: list[int], most_values: int) -> Iterator[bytes]:
        for some, counts in _pieces(keys, contents, most_values):
            yield dumps(("counts", some, counts, self._value), plain=True)

    def pop_repeated(self) -> Iterator[Chunk]:
        # Among many keys, a low count is as cheap to send as to combine.
        keys = self._keys_with_more_than(1 if len(self.table) < MANY_KEYS else RARE_VALUES)
        for some, counts in _pieces(keys, list(map(self.table.pop, keys)), CHUNK_VALUES):
            yield some, list(self._lists(counts))

    def _lists(self, counts: Iterable[int]) -> Iterator[list[Any]]:
        return map([self._value].__mul__, counts)


def _pieces(keys: list[Any], counts: list[int], most_values: int) -> Iterator[tuple[list[Any], list[int]]]:
    for part in cut(counts, most_values):
        if (count := counts[part.start]) <= most_values:
            yield keys[part], counts[part]
            continue
        for start in range(0, count, most_values):
            yield keys[part], [min(most_values, count - start)]
