"""Data to bytes and back, many records at a time."""

import copyreg
import io
import pickle
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from mapreduce.core import sentinels

loads = pickle.loads


class Unpicklable(Exception):
    pass


def dumps(data: Any, *, plain: bool = False) -> bytes:
    """Data that is `plain`, as `keys.all_plain` has it, can do without pickle's memo, its largest cost."""
    if plain:
        pickler = pickle.Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.fast = True
        pickler.dump(data)
        return buffer.getvalue()
    try:
        return _dump(data, pickle.Pickler, vars(copyreg)["dispatch_table"])
    except Exception:
        import cloudpickle  # for lambdas, and objects of classes that were made inside a function

        try:
            return _dump(data, cloudpickle.Pickler, cloudpickle.Pickler.dispatch_table)
        except Exception as error:
            raise Unpicklable(f"a value cannot be pickled: {error}") from None


def _dump(data: Any, kind: type[pickle.Pickler], reducers: Any) -> bytes:
    # The table is set first, since a pickler reads it as it is made.
    pickler = kind.__new__(kind)
    pickler.dispatch_table = reducers | sentinels.REDUCERS
    kind.__init__(pickler, buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dump(data)
    return buffer.getvalue()


def frame_bytes(budget_bytes: int) -> int:
    """The memory that one frame should take when loaded. A merge holds one for each run."""
    return min(max(budget_bytes // 64, 1 << 10), 4 << 20)


def cut(sizes: Iterable[int], most_values: int) -> Iterator[slice]:
    """Stretches of groups with at most so many values in all. A larger group stands alone."""
    ends, start = list(accumulate(sizes, initial=0)), 0
    while start < len(ends) - 1:
        stop = max(start + 1, bisect_right(ends, ends[start] + most_values) - 1)
        yield slice(start, stop)
        start = stop
