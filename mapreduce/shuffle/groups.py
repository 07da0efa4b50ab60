"""Values by key, in memory."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, islice
from typing import Any

from mapreduce.shuffle.frames import cut, dumps, loads
from mapreduce.shuffle.keys import Form, all_plain, canonical, has_nan
from mapreduce.shuffle.memory import weigh_all

GROUP_BYTES = 160  # a list and its place in a dict
POINTER_BYTES = 9  # lists keep spare room

Chunk = tuple[list[Any], list[list[Any]]]  # keys, and the values of each


class Grouped(ABC):
    """What a task holds for each key, and an estimate of the memory that the values take as lists."""

    table: dict[Any, Any]
    size_bytes = 0
    values = 0

    @abstractmethod
    def sizes(self, contents: Iterable[Any]) -> Iterable[int]:
        """How many values each of these entries of the table stands for."""

    @abstractmethod
    def frames(self, keys: list[Any], contents: list[Any], most_values: int) -> Iterator[bytes]:
        """For `Received.add_frame`. A large group is spread over several."""

    @abstractmethod
    def pop_repeated(self) -> Iterator[Chunk]:
        """Take out the groups that are worth combining. A key may come more than once."""

    def values_in(self, size_bytes: int) -> int:
        """How many of these values take about that much memory."""
        return max(1, size_bytes * self.values // max(1, self.size_bytes))

    def _keys_with_more_than(self, values: int) -> list[Any]:
        return list(compress(self.table, map(values.__lt__, self.sizes(self.table.values()))))

    def _weigh_keys_after(self, known: int) -> list[Any]:
        """Returns the keys that the table has gained since it had so many."""
        new = list(islice(reversed(self.table), len(self.table) - known))
        self.size_bytes += GROUP_BYTES * len(new) + weigh_all(new, sample=2)
        return new


class Groups(Grouped):
    def __init__(self) -> None:
        self.table: defaultdict[Any, list[Any]] = defaultdict(list)
        self._nan_keys: dict[Form, Any] = {}

    def add_pairs(self, pairs: list[Any]) -> None:
        """Raises TypeError or ValueError if one is not a pair with a good key."""
        self._append(lambda: pairs)
        if pairs:
            self._weigh_values(len(pairs), [pairs[0][1], pairs[len(pairs) // 2][1]])

    def _append(self, pairs: Callable[[], Iterable[Any]]) -> None:
        """The hot loop."""
        table = self.table
        known = len(table)
        for key, value in pairs():
            table[key].append(value)
        if len(table) > known and not all_plain(new := self._weigh_keys_after(known)):
            self._unite_nans([key for key in new if has_nan(canonical(key))], pairs())

    def _weigh_values(self, count: int, sample: list[Any]) -> None:
        self.size_bytes += count * (POINTER_BYTES + weigh_all(sample) // len(sample))
        self.values += count

    def _unite_nans(self, keys: list[Any], pairs: Iterable[Any]) -> None:
        """A NaN equals nothing, so each made a group of its own. Put them under one key, in order."""
        if keys:
            for key in keys:
                del self.table[key]
            for key, value in [pair for pair in pairs if pair[0] not in self.table]:
                self.table[self._shared(key)].append(value)

    def _shared(self, key: Any) -> Any:
        form = canonical(key)
        if not has_nan(form):
            return key
        if form not in self._nan_keys:
            # A dict finds an object by identity. A copy, so that no later pair can find it that way too.
            self._nan_keys[form] = loads(dumps(key))
        return self._nan_keys[form]

    def add_groups(self, keys: list[Any], lists: Iterable[list[Any]]) -> None:
        """Takes the lists over."""
        setdefault = self.table.setdefault
        for key, values in zip(keys if all_plain(keys) else map(self._shared, keys), lists, strict=True):
            if (known := setdefault(key, values)) is not values:
                known += values

    def sizes(self, contents: Iterable[list[Any]]) -> Iterable[int]:
        return map(len, contents)

    def frames(self, keys: list[Any], contents: list[list[Any]], most_values: int) -> Iterator[bytes]:
        for part in cut(map(len, contents), most_values):
            if len(values := contents[part.start]) <= most_values:
                yield dumps(("groups", keys[part], contents[part]))
                continue
            for start in range(0, len(values), most_values):
                yield dumps(("groups", keys[part], [values[start : start + most_values]]))

    def pop_repeated(self) -> Iterator[Chunk]:
        keys = self._keys_with_more_than(1)
        yield keys, list(map(self.table.pop, keys))


def flatten(groups: Iterable[tuple[Any, Iterable[Any]]]) -> list[tuple[Any, Any]]:
    return [(key, value) for key, values in groups for value in values]
