"""INT96 timestamps, as Spark, Hive and Impala write them: a day, and the nanoseconds within it.

pyarrow gives them in nanoseconds, which wrap around outside the years 1677 to 2262, or in microseconds, which
lack the last digits. So they are read both ways. A time outside those years is called distant.
"""

from collections import Counter
from typing import Any

import pyarrow
from pyarrow import compute

from mapreduce.formats.parquet.schemas import Misfit
from mapreduce.formats.parquet.values import times

_WRAP = 1 << 64
_MOST_MICROS = (1 << 63) // 1000 - 1  # the most microseconds that 64 bits can count as nanoseconds


def in_one_unit(array: Any, wrapped: Any, stats: Counter[str]) -> Any:
    """Return the column in microseconds, or in nanoseconds if it has digits that need them.

    `array` was read in microseconds, and `wrapped` in nanoseconds.
    """
    micros, nanos = array.view(pyarrow.int64()), wrapped.view(pyarrow.int64())
    is_finer = compute.not_equal(compute.multiply(micros, 1000), nanos)  # The product wraps around too.
    is_distant = compute.greater(compute.abs(micros), _MOST_MICROS)
    if not compute.and_not(is_finer, is_distant).true_count:
        if is_finer.true_count:
            stats["timestamps_cut"] += is_finer.true_count
        return array
    if is_distant.true_count:
        raise Misfit(
            "it has both nanoseconds and times outside the years 1677 to 2262, which a Mapper can read "
            "and no table can hold"
        )
    return wrapped


def timestamps(array: Any, wrapped: Any, *, by_arrow: bool, stats: Counter[str]) -> list[Any]:
    """Return the Python values of a column that was read in microseconds, and as `wrapped` in nanoseconds.

    A distant time, which is one that wraps around, loses its nanoseconds and is counted in `stats` if it had
    any. `by_arrow` says that Arrow wrote the file.
    """
    values = times(wrapped)
    all_micros = array.view(pyarrow.int64()).to_pylist()
    all_nanos = wrapped.view(pyarrow.int64()).to_pylist()
    distant = {  # the true count of nanoseconds, by row
        index: micros * 1000 + (nanos - micros * 1000) % _WRAP
        for index, (micros, nanos) in enumerate(zip(all_micros, all_nanos, strict=True))
        if micros is not None and nanos // 1000 != micros
    }
    if by_arrow and distant:
        # Arrow has no distant time with nanoseconds. Its older releases gave times before 1970 a negative
        # time of day, which comes back one wrap too late.
        distant = {index: exact - _WRAP if exact % 1000 else exact for index, exact in distant.items()}
        finer = ((index, nanos) for index, nanos in enumerate(all_nanos) if nanos and nanos % 1000)
        if any(distant.get(index, nanos) == nanos for index, nanos in finer):
            return values  # The column was written from nanoseconds, so none of it is distant.
    cells = times(pyarrow.array([exact // 1000 for exact in distant.values()], array.type))
    for (index, exact), cell in zip(distant.items(), cells, strict=True):
        values[index] = cell
        if exact % 1000:
            stats["timestamps_cut"] += 1
    return values
