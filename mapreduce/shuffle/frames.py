"""Data to bytes and back, many records at a time."""

import io
import pickle
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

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
        return pickle.dumps(data, pickle.HIGHEST_PROTOCOL)
    except Exception:
        import cloudpickle  # for lambdas, and objects of classes that were made inside a function

        try:
            return bytes(cloudpickle.dumps(data, pickle.HIGHEST_PROTOCOL))
        except Exception as error:
            raise Unpicklable(f"a value cannot be pickled: {error}") from None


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
