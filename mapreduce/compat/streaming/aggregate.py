"""Hadoop's built-in `-reducer aggregate`, which computes a sum, extreme or count for each key.

Each line that a mapper prints is `FUNCTION:key`, a tab and a value.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice, repeat
from operator import itemgetter

from framework.errors import TaskError
from mapreduce.core.errors import short_repr

Values = Iterable[tuple[bytes, int]]  # one key's values, each with how often it occurs
BATCH_LINES = 1024
# This stands between key and value in the shuffled lines. A key may hold tabs, but no line holds a CR.
SHUFFLE_SEPARATOR = b"\r"


def _double_sum(values: Values) -> bytes:
    """Return the exact sum, written as Java writes a double."""
    total = math.fsum(chain.from_iterable(repeat(float(value), times) for value, times in values))
    if not math.isfinite(total):
        return repr(total).replace("inf", "Infinity").replace("nan", "NaN").encode()
    if not total or 1e-3 <= abs(total) < 1e7:
        return repr(total).encode()
    from decimal import Decimal

    digits, _, exponent = f"{Decimal(repr(total)).normalize():E}".partition("E")
    if "." not in digits:
        digits += ".0"
    return f"{digits}E{int(exponent)}".encode()


_FUNCTIONS: dict[bytes, Callable[[Values], bytes]] = {
    b"LongValueSum": lambda values: b"%d" % sum(int(value) * times for value, times in values),
    b"LongValueMax": lambda values: b"%d" % max(int(value) for value, _ in values),
    b"LongValueMin": lambda values: b"%d" % min(int(value) for value, _ in values),
    b"DoubleValueSum": _double_sum,
    b"StringValueMax": lambda values: max(value for value, _ in values),
    b"StringValueMin": lambda values: min(value for value, _ in values),
    b"UniqValueCount": lambda values: b"%d" % len({value for value, _ in values}),
}


def aggregate(chunks: Iterable[bytes], output_separator: bytes) -> Iterator[bytes]:
    """Aggregate each key's values by the function that the key names, given lines that are sorted by key.

    Yield the output many lines at a time. Each line has a key, `output_separator` and that key's result.
    """
    results = _results(chunks, output_separator)
    while batch := b"".join(islice(results, BATCH_LINES)):
        yield batch


def _counted(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes, int]]:
    """Yield the key and value of each distinct line of each chunk, with how often it occurs there."""
    for chunk in chunks:
        # Most lines repeat, and Counter takes those without a step of Python for each.
        for line, times in Counter(chunk[:-1].split(b"\n")).items():
            key, _, value = line.partition(SHUFFLE_SEPARATOR)
            yield key, value, times


def _results(chunks: Iterable[bytes], output_separator: bytes) -> Iterator[bytes]:
    """Yield the line of each key, without the name of its function."""
    for key, group in groupby(_counted(chunks), itemgetter(0)):
        name, colon, rest = key.partition(b":")
        try:
            if not colon or name not in _FUNCTIONS:
                raise ValueError(f"a key must begin with one of {b':, '.join(_FUNCTIONS).decode()}:")
            yield (
                rest
                + output_separator
                + _FUNCTIONS[name]((value, times) for _, value, times in group)
                + b"\n"
            )
        except (ValueError, OverflowError) as error:
            shown = short_repr(key.decode(errors="replace"))
            raise TaskError(f"Job failed in reduce, at key {shown}, in `aggregate`: {error}") from None
