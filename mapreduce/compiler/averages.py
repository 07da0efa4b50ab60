"""Quicker ways to the results of `statistics.mean`, `variance`, `stdev` and their like.

Each of those works with exact fractions and rounds once, at the end. These do the same with integers.
"""

import math
from collections.abc import Callable
from operator import mul
from typing import Any

NAMES = frozenset({"mean", "pstdev", "pvariance", "stdev", "variance"})
_MANTISSA_BITS = 53
_LEAST, _MOST = 2.0**-200, 2.0**200  # Between these, no step overflows or loses a digit.


def quicker(function: Callable[[Any], object]) -> Callable[[Any], object]:
    """Return a function that gives what one of NAMES does, and calls that for all but ordinary numbers."""
    name = function.__name__

    def work_out(data: Any) -> object:
        scaled = _as_integers(data)
        if scaled is None:
            return function(data)
        integers, bits = scaled
        count, total = len(integers), sum(integers)
        if name == "mean":
            dividend, divisor = total, count << bits
        else:
            dividend = count * sum(map(mul, integers, integers)) - total * total
            divisor = count * (count if name.startswith("p") else count - 1) << 2 * bits
        if name.endswith("stdev"):
            return _root_of_ratio(dividend, divisor)
        is_an_int = integers is data and dividend % divisor == 0
        return dividend // divisor if is_an_int else dividend / divisor

    return work_out


def _as_integers(data: Any) -> tuple[Any, int] | None:
    """Return two or more numbers multiplied by a power of two that makes each whole, and that power."""
    if type(data) not in (list, tuple) or len(data) < 2:
        return None
    kinds = set(map(type, data))
    if kinds == {int}:
        return (data, 0) if max(map(abs, data)) < _MOST else None
    if kinds != {float} or not sum(map(abs, data)) < _MOST:  # A NaN fails this too.
        return None
    least = min(filter(None, map(abs, data)), default=1.0)
    if least < _LEAST:
        return None
    bits = max(_MANTISSA_BITS - math.frexp(least)[1], 0)
    return list(map(float.__trunc__, map((2.0**bits).__mul__, data))), bits


def _root_of_ratio(dividend: int, divisor: int) -> float:
    """Return the float nearest to the square root of a fraction."""
    bits = max(divisor.bit_length() - dividend.bit_length(), 0) // 2 + _MANTISSA_BITS + 8
    dividend <<= 2 * bits
    root = math.isqrt(dividend // divisor)
    # An inexact root is made odd, so that the division below cannot take it for a tie.
    return (root | (root * root * divisor != dividend)) / (1 << bits)
