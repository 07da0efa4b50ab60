"""Finishes the mean, variances and deviations of `statistics` from the exact sums that the evaluator makes.

`statistics` works with exact fractions and rounds once, at the end. This does the same with integers.
"""

import math

_MANTISSA_BITS = 53


def statistic_of(name: str, count: int, total: int, squares: int, bits: int, are_ints: bool) -> float:
    """Return what a function of `statistics` gives for two or more numbers.

    Each number was shifted left by `bits` before it was added to `total`, and its square to `squares`.
    """
    if name == "mean":
        dividend, divisor = total, count << bits
    else:
        dividend = count * squares - total * total
        divisor = count * (count if name in ("pstdev", "pvariance") else count - 1) << 2 * bits
    if name in ("pstdev", "stdev"):
        return _root_of_ratio(dividend, divisor)
    return dividend // divisor if are_ints and dividend % divisor == 0 else dividend / divisor


def _root_of_ratio(dividend: int, divisor: int) -> float:
    """Return the float nearest to the square root of a fraction."""
    bits = max(divisor.bit_length() - dividend.bit_length(), 0) // 2 + _MANTISSA_BITS + 8
    dividend <<= 2 * bits
    root = math.isqrt(dividend // divisor)
    # An inexact root is made odd, so that the division below cannot take it for a tie.
    return (root | (root * root * divisor != dividend)) / (1 << bits)
