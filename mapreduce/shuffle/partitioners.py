"""Which partition each distinct key goes to."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import repeat
from operator import mod
from typing import Any, Protocol

from mapreduce.shuffle.keys import all_plain, stable_hashes
from mapreduce.shuffle.ordering import Ordering


class Partitioner(Protocol):
    @property
    def partitions(self) -> int: ...

    def assign(self, keys: list[Any]) -> Iterable[int]: ...


@dataclass(frozen=True)
class ByHash:
    partitions: int
    of: Callable[[Any], Any] | None = None  # such as the name of the key's part, which one task must write

    def assign(self, keys: list[Any]) -> Iterable[int]:
        if self.partitions == 1:
            return [0] * len(keys)
        if self.of:
            keys = [self.of(key) for key in keys]
        return map(mod, stable_hashes(keys), repeat(self.partitions))


@dataclass(frozen=True)
class ByRange:
    bounds: list[Any]  # the first key of each partition after the first
    sort_key: Callable[[Any], Any] | None

    @property
    def partitions(self) -> int:
        return len(self.bounds) + 1

    def assign(self, keys: list[Any]) -> Iterable[int]:
        if self.sort_key is None and all_plain(keys) and all_plain(self.bounds):
            try:
                return [bisect_right(self.bounds, key) for key in keys]
            except TypeError:  # mixed types
                pass
        rank = Ordering([self.sort_key] if self.sort_key else []).rank
        bounds = [rank(bound) for bound in self.bounds]
        return [bisect_right(bounds, rank(key)) for key in keys]


def distribute(items: Iterable[Any], partitions: Iterable[int]) -> dict[int, list[Any]]:
    shares: defaultdict[int, list[Any]] = defaultdict(list)
    for item, partition in zip(items, partitions, strict=True):
        shares[partition].append(item)
    return shares


def choose_bounds(sample: list[Any], ordering: Ordering, partitions: int) -> list[Any]:
    """A key is never divided, so after a heavy one the rest is shared among the partitions that are left."""
    keys = ordering.sort(sample)
    ranks = [ordering.rank(key) for key in keys]
    bounds, start = [], 0
    for left in range(partitions, 1, -1):
        if start == len(keys):
            break
        last = start + max(1, round((len(keys) - start) / left)) - 1
        after = bisect_right(ranks, ranks[last])
        before = ranks.index(ranks[last], start)
        start = before if before > start and last + 1 - before < after - last - 1 else after
        bounds += keys[start : start + 1]
    return bounds
