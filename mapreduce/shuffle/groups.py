"""Values by key, in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress, islice
from typing import Any

from mapreduce.shuffle.columns import to_column
from mapreduce.shuffle.frames import cut, dumps, loads
from mapreduce.shuffle.keys import Form, all_plain, canonical, has_nan
from mapreduce.shuffle.memory import weigh_all

GROUP_BYTES = 160  # a list and its place in a dict
POINTER_BYTES = 9  # lists keep spare room


class Groups:
    def __init__(self) -> None:
        self.table: defaultdict[Any, list[Any]] = defaultdict(list)
        self.size_bytes = 0
        self.values = 0
        self._nan_keys: dict[Form, Any] = {}

    def add_pairs(self, pairs: list[Any]) -> None:
        """The hot loop. Raises TypeError or ValueError if one is not a pair with a good key."""
        table = self.table
        known = len(table)
        for key, value in pairs:
            table[key].append(value)
        if len(table) > known:
            new = list(islice(reversed(table), len(table) - known))
            self.size_bytes += GROUP_BYTES * len(new) + weigh_all(new, sample=2)
            if not all_plain(new):
                self._unite_nans([key for key in new if has_nan(canonical(key))], pairs)
        if pairs:
            sample = [pairs[0][1], pairs[len(pairs) // 2][1]]
            self.size_bytes += (POINTER_BYTES + weigh_all(sample) // 2) * len(pairs)
            self.values += len(pairs)

    def _unite_nans(self, keys: list[Any], pairs: list[Any]) -> None:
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


class Counts:
    """Groups whose values are all one number, as in `(word, 1)`. A count stands for each list."""

    def __init__(self, value: int | None) -> None:
        self.value = value
        self.table: Counter[Any] = Counter()
        self.size_bytes = 0  # as lists, which is what a combiner and the reducers will get
        self.values = 0

    def add_pairs(self, pairs: list[Any]) -> bool:
        """False, with nothing added, unless all are pairs of a plain key and that very value."""
        table, constant, known = self.table, self.value, len(self.table)
        try:
            keys = [key for key, value in pairs if value is constant]
            if len(keys) < len(pairs):
                return False
            table.update(keys)
        except (TypeError, ValueError):
            return False  # the job fails, once the slow way has found out why
        if len(table) > known:
            new = list(islice(reversed(table), len(table) - known))
            if not all_plain(new):
                table.subtract(keys)
                for key in new:
                    del table[key]
                return False
            self.size_bytes += GROUP_BYTES * len(new) + weigh_all(new, sample=2)
        self.size_bytes += POINTER_BYTES * len(keys)
        self.values += len(keys)
        return True

    def pop_groups(self, more_than: int = 0) -> Groups:
        """Take out the keys that have more than so many values, as lists."""
        groups, keys = Groups(), list(compress(self.table, map(more_than.__lt__, self.table.values())))
        groups.table.update(zip(keys, map([self.value].__mul__, map(self.table.pop, keys)), strict=True))
        groups.size_bytes, groups.values = self.size_bytes, self.values
        return groups


def group_frames(keys: list[Any], lists: list[list[Any]], most_values: int) -> Iterator[bytes]:
    """A large group is spread over several frames."""
    for part in cut(map(len, lists), most_values):
        if len(values := lists[part.start]) <= most_values:
            yield dumps(("groups", keys[part], lists[part]))
            continue
        for start in range(0, len(values), most_values):
            yield dumps(("groups", keys[part], [values[start : start + most_values]]))


def count_frames(keys: list[Any], counts: list[int], value: int | None, most_values: int) -> Iterator[bytes]:
    for part in cut(counts, most_values):
        if (count := counts[part.start]) <= most_values:
            yield dumps(("counts", keys[part], counts[part], value), plain=True)
            continue
        for start in range(0, count, most_values):
            yield dumps(("counts", keys[part], [min(most_values, count - start)], value))


def pair_frame(pairs: list[Any]) -> bytes:
    keys, values = zip(*pairs, strict=True)
    return dumps(("pairs", to_column(keys), to_column(values)))


def flatten(groups: Iterable[tuple[Any, Iterable[Any]]]) -> list[tuple[Any, Any]]:
    return [(key, value) for key, values in groups for value in values]
