"""The bounds that divide a sample of keys into partitions of about equal size."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, NamedTuple

from mapreduce.core.native import encode_key
from mapreduce.core.ordering import Ordering

_KEY_BYTES = 200  # about what a key takes as objects, besides the bytes of its form


class _Drawn(NamedTuple):
    """A key that is in the sample so far."""

    key: Any
    lot: int  # A pseudo-random number. The key stays while it is a multiple of the sampling interval.
    size_bytes: int


def thinned(keys: Iterable[Any], most_bytes: int) -> list[Any]:
    """Return all the keys if they fit in `most_bytes`, and otherwise an evenly spread share that does."""
    sample: list[_Drawn] = []
    one_in, size_bytes = 1, 0
    for index, key in enumerate(keys):
        lot = hash((index,))  # A tuple's hash is scrambled, and the same in every process.
        if lot % one_in:
            continue
        sample.append(_Drawn(key, lot, size_bytes=_KEY_BYTES + 2 * len(encode_key(key))))
        size_bytes += sample[-1].size_bytes
        if size_bytes > most_bytes:
            one_in *= 2
            sample = [drawn for drawn in sample if drawn.lot % one_in == 0]
            size_bytes = sum(drawn.size_bytes for drawn in sample)
    return [drawn.key for drawn in sample]


def choose_bounds(sample: list[Any], ordering: Ordering, partitions: int) -> list[Any]:
    """Return the first key of each partition after the first.

    A key is never divided, so after a heavy one the rest is shared among the partitions that are left.
    """
    ranked = sorted(zip(map(ordering.rank, sample), sample, strict=True), key=itemgetter(0))
    ranks, keys = [rank for rank, _ in ranked], [key for _, key in ranked]
    bounds, start = [], 0
    for left in range(partitions, 1, -1):
        if start == len(keys):
            break
        even_end = start + max(1, round((len(keys) - start) / left))
        # That may fall among the copies of one key, so the partition ends before or after them all.
        before = ranks.index(ranks[even_end - 1], start)
        after = bisect_right(ranks, ranks[even_end - 1])
        is_before_nearer = even_end - before < after - even_end
        start = before if is_before_nearer and before > start else after
        if start < len(keys):
            bounds.append(keys[start])
    return bounds
