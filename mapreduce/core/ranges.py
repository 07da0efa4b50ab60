"""The bounds that divide a sample of keys into partitions of about equal size."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

from mapreduce.core.native import encode_key
from mapreduce.core.ordering import Ordering

_KEY_BYTES = 200  # as objects, beside its form


def thinned(keys: Iterable[Any], most_bytes: int) -> list[Any]:
    """All of them, or for long keys an even share that fits."""
    kept: list[tuple[int, int, Any]] = []
    one_in, size_bytes = 1, 0
    for index, key in enumerate(keys):
        if (lot := hash((index,))) % one_in == 0:
            kept.append((lot, key_bytes := _KEY_BYTES + 2 * len(encode_key(key)), key))
            if (size_bytes := size_bytes + key_bytes) > most_bytes:
                one_in *= 2
                kept = [entry for entry in kept if entry[0] % one_in == 0]
                size_bytes = sum(entry[1] for entry in kept)
    return [key for _, _, key in kept]


def choose_bounds(sample: list[Any], ordering: Ordering, partitions: int) -> list[Any]:
    """The first key of each partition after the first.

    A key is never divided, so after a heavy one the rest is shared among the partitions that are left.
    """
    keys = sorted(sample, key=ordering.rank)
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
