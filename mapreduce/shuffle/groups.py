"""Values by key, in memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from mapreduce.shuffle.frames import cut, dumps, loads
from mapreduce.shuffle.keys import Form, all_plain, canonical, has_nan
from mapreduce.shuffle.memory import weigh_all

_GROUP_BYTES = 160  # a list and its place in a dict
_POINTER_BYTES = 9  # lists keep spare room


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
            self.size_bytes += _GROUP_BYTES * len(new) + weigh_all(new, sample=2)
            if not all_plain(new):
                self._unite_nans([key for key in new if has_nan(canonical(key))], pairs)
        if pairs:
            sample = [pairs[0][1], pairs[len(pairs) // 2][1]]
            self.size_bytes += (_POINTER_BYTES + weigh_all(sample) // 2) * len(pairs)
            self.values += len(pairs)

    def _unite_nans(self, keys: list[Any], pairs: list[Any]) -> None:
        """A NaN equals nothing, so each made a group of its own. Put them under one key, in order."""
        if keys:
            for key in keys:
                del self.table[key]
            for key, value in pairs:
                if key not in self.table:
                    self.table[self._shared(key)].append(value)

    def _shared(self, key: Any) -> Any:
        form = canonical(key)
        if not has_nan(form):
            return key
        if form not in self._nan_keys:
            # A dict finds an object by identity. A copy, so that no later pair can find it that way too.
            self._nan_keys[form] = loads(dumps(key))
        return self._nan_keys[form]

    def add_groups(self, keys: list[Any], lists: list[list[Any]]) -> None:
        """Takes the lists over."""
        setdefault = self.table.setdefault
        for key, values in zip(keys if all_plain(keys) else map(self._shared, keys), lists, strict=True):
            if (known := setdefault(key, values)) is not values:
                known += values

    def add_frame(self, frame: bytes) -> None:
        keys, lists = loads(frame)
        known, values = len(self.table), sum(map(len, lists))
        sample = [group[0] for group in lists[:: len(lists) // 8 + 1]]
        self.add_groups(keys, lists)
        self.size_bytes += (len(self.table) - known) * (_GROUP_BYTES + weigh_all(keys) // len(keys))
        self.size_bytes += max(len(frame), values * (_POINTER_BYTES + weigh_all(sample) // len(sample)))
        self.values += values

    def values_in(self, size_bytes: int) -> int:
        """How many of these values take about that much memory."""
        return max(1, size_bytes * self.values // max(1, self.size_bytes))


def to_frames(keys: list[Any], lists: list[list[Any]], most_values: int) -> Iterator[bytes]:
    """A large group is spread over several frames."""
    for part in cut(lists, most_values):
        if len(values := lists[part.start]) <= most_values:
            yield dumps((keys[part], lists[part]))
            continue
        for start in range(0, len(values), most_values):
            yield dumps((keys[part], [values[start : start + most_values]]))


def flatten(groups: Iterable[tuple[Any, Iterable[Any]]]) -> list[tuple[Any, Any]]:
    return [(key, value) for key, values in groups for value in values]
