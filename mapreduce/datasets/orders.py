"""The steps that sort, shuffle, sample and split a dataset."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

from xxhash import xxh3_64_intdigest

from mapreduce.config import Sorted
from mapreduce.core.primitives import RANDOM_KEYS, sort_key
from mapreduce.datasets.sources import Source, then
from mapreduce.steps.operations import Numbering, Operation, Sorting
from mapreduce.tasks.wrappers.base import Function, Label
from mapreduce.tasks.wrappers.groups import EachRecord
from mapreduce.tasks.wrappers.records import KeepingKeys, KeyBetween, Keying, Passing


def in_order(source: Source, label: Label, key: Function, *, reverse: bool, **keywords: Any) -> Operation:
    keying = Keying(label, key, as_key=sort_key)
    return then(
        source,
        keying,
        Sorting,
        reducer=EachRecord(label),
        partitioner=Sorted(),
        is_reversed=reverse,
        **keywords,
    )


def shuffled(source: Source, label: Label, seed: int, **keywords: Any) -> Operation:
    drawn = _with_random_keys(source, label, seed)
    return Sorting(
        drawn, KeepingKeys(label), EachRecord(label), partitioner=Sorted(), has_random_keys=True, **keywords
    )


def random_parts(source: Source, label: Label, fractions: Sequence[float], seed: int) -> list[Operation]:
    """Return a step for each fraction. A record goes to each with that chance, and to no more than one."""
    for fraction in fractions:
        if not (isinstance(fraction, Real) and 0 <= fraction <= 1):
            raise ValueError(f"a fraction must be from 0 to 1, not {fraction!r}")
    drawn = _with_random_keys(source, label, seed)
    bounds = [0, *(int(total * RANDOM_KEYS) for total in accumulate(map(float, fractions)))]
    if math.isclose(sum(fractions), 1):  # No record may be lost to rounding.
        bounds = [RANDOM_KEYS if bound == bounds[-1] else bound for bound in bounds]
    return [Operation(drawn, KeyBetween(label, *ends)) for ends in pairwise(bounds)]


def _with_random_keys(source: Source, label: Label, seed: int) -> Operation:
    if type(seed) is not int:
        raise TypeError(f"seed must be a whole number, not {seed!r}")
    # Otherwise a split and a shuffle with one seed would both draw the same numbers.
    operation = label.name.partition("(")[0]
    salted = xxh3_64_intdigest(f"{operation} {seed}".encode())
    return then(source, Passing(label), Numbering, seed=salted)
