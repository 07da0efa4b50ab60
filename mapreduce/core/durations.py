"""The durations of Python, NumPy and pandas as whole nanoseconds, which neither round nor overflow."""

import enum
import sys
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from typing import Any

# The nanoseconds in each unit of time, as NumPy and Arrow name the units.
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
NANOSECONDS |= {"D": 24 * NANOSECONDS["h"], "W": 7 * 24 * NANOSECONDS["h"]}
_FORM_BYTES = 16
_FORM_OFFSET = 1 << (8 * _FORM_BYTES - 1)  # It makes every count positive, so that its bytes sort.


class Library(enum.IntEnum):
    """Says which library's type a duration has. A sum of mixed types takes the one that is last here."""

    PYTHON = 0
    NUMPY = 1
    PANDAS = 2


@dataclass(slots=True)
class Duration:
    """Holds a length of time exactly, and which library's type it is to be given back as."""

    nanoseconds: int
    library: int

    def __add__(self, other: object) -> "Duration":
        if not isinstance(other, Duration):
            return NotImplemented
        return Duration(self.nanoseconds + other.nanoseconds, max(self.library, other.library))

    def __mul__(self, count: int) -> "Duration":
        return Duration(self.nanoseconds * count, self.library)

    def divided(self, divisor: int) -> Any:
        """Divide the duration, and return it rounded to its library's type, or raise OverflowError."""
        from fractions import Fraction

        exact = Fraction(self.nanoseconds, divisor)
        if self.library == Library.PYTHON:
            return timedelta(microseconds=round(exact / 1000))
        # Microseconds reach further, so nanoseconds are used only where they are needed and fit.
        unit = "ns" if exact % 1000 and abs(round(exact)) < 1 << 63 else "us"
        count = round(exact / NANOSECONDS[unit])
        if abs(count) >= 1 << 63:
            raise OverflowError("the result is too long for a timedelta64")
        result = import_module("numpy").timedelta64(count, unit)
        return result if self.library == Library.NUMPY else import_module("pandas").Timedelta(result)

    def form(self) -> bytes:
        """Return bytes that sort as the durations do."""
        return (self.nanoseconds + _FORM_OFFSET).to_bytes(_FORM_BYTES) + bytes([self.library])

    @staticmethod
    def from_form(form: bytes) -> "Duration":
        """Return the duration that `form` made these bytes from."""
        return Duration(int.from_bytes(form[:_FORM_BYTES]) - _FORM_OFFSET, form[_FORM_BYTES])


def duration_of(value: Any) -> Duration | None:
    """Return the value's length, or None unless it is a duration of a fixed length."""
    if isinstance(value, timedelta):
        if hasattr(value, "to_timedelta64"):  # pandas' Timedelta, which also has nanoseconds
            return Duration(nanoseconds_of(value.to_timedelta64()) or 0, Library.PANDAS)
        seconds = value.days * 86400 + value.seconds
        return Duration(seconds * 10**9 + value.microseconds * 1000, Library.PYTHON)
    nanoseconds = nanoseconds_of(value) if is_timedelta64(value) else None
    return None if nanoseconds is None else Duration(nanoseconds, Library.NUMPY)


def is_timedelta64(value: object) -> bool:
    """Return whether this is a NumPy duration, without importing NumPy."""
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].timedelta64)


def nanoseconds_of(time: Any) -> int | None:
    """Return a NumPy time's count in nanoseconds, or None if its unit is no whole number of them."""
    unit, count = sys.modules["numpy"].datetime_data(time.dtype)
    return int(time.astype("int64")) * count * NANOSECONDS[unit] if unit in NANOSECONDS else None
