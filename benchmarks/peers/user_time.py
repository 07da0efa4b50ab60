"""Times the calls of a job's own functions, and nothing that happens between them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain, islice
from time import perf_counter
from typing import Any

# Reading the clock for each record would cost as much as the call that it times.
BATCH_RECORDS = 200


def user_seconds(
    records: Iterable[Any],
    map_record: Callable[[Any], Iterable[tuple[Any, Any]]],
    reduce_values: Callable[[list[Any]], object],
) -> float:
    seconds = 0.0
    groups = defaultdict(list)
    remaining = iter(records)
    while batch := list(islice(remaining, BATCH_RECORDS)):
        started = perf_counter()
        mapped = list(map(map_record, batch))
        seconds += perf_counter() - started
        for key, value in chain.from_iterable(mapped):
            groups[key].append(value)
        del mapped
    started = perf_counter()
    for values in groups.values():
        reduce_values(values)
    return seconds + perf_counter() - started
