"""The order of `LC_ALL=C sort -kC,C`.

Lines are held as Latin-1 text: it sorts as its bytes do, and `list.sort` compares it faster than bytes.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import compress
from operator import ne
from typing import Any

_NUMBER = re.compile(r"[ \t]*(-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)|).*\n?")
_FLOAT_DIGITS = 15  # floats tell apart all numbers of this length
_BOUND_CHARS = 256


def decode(data: bytes) -> list[str]:
    """`data` is whole lines, each with its end."""
    lines = data.decode("latin-1").split("\n")
    lines.pop()
    return lines


def encode(lines: Sequence[str]) -> bytes:
    return "\n".join([*lines, ""]).encode("latin-1")


@dataclass(frozen=True)
class Order:
    column: int = 1
    separator: str | None = None  # by default a column begins with the blanks before it
    numeric: bool = False
    reverse: bool = False
    unique: bool = False

    def is_plain(self, data: bytes) -> bool:
        """Whether whole lines of this data compare as their keys do, leading blanks aside.

        They do if the key comes first, and the byte that ends it is below any that could go on with it.
        """
        if self.column > 1 or self.numeric or self.unique:
            return False
        return data.translate(self._low_bytes_changed) == data

    def ascending(self, lines: list[str], plain: bool) -> list[str]:
        """Sorted, and for `unique` only the first line of each key. May change `lines`."""
        if not self.unique:
            lines.sort()  # settles ties, since the sort by key is stable
            if plain and not self._has_indent(lines):
                return lines
        return self.by_key(lines)

    def by_key(self, lines: list[str]) -> list[str]:
        """As `ascending`, but lines with equal keys stay as they came."""
        keys = self._keys(lines)
        ranks = sorted(range(len(lines)), key=keys.__getitem__)
        if self.unique:
            keys = list(map(keys.__getitem__, ranks))
            ranks = list(compress(ranks, map(ne, keys, [None, *keys])))
        return list(map(lines.__getitem__, ranks))

    def rank(self, line: str) -> Any:
        """Compares as the line does in `ascending`."""
        key = Decimal(self._number(line)) if self.numeric else self._field(line)
        return key if self.unique else (key, line)

    def bound(self, line: str) -> Any:
        """A small stand-in for the key, which never contradicts it. Partitions are ranges of these."""
        return float(self._number(line)) if self.numeric else self._field(line)[:_BOUND_CHARS]

    def cuts(self, ascending: list[str], bounds: Sequence[Any], plain: bool) -> list[int]:
        """Where each bound falls among the lines. `plain` must hold for the bounds too."""
        key = None if plain and not self._has_indent(ascending) else self.bound
        cut = 0
        return [cut := bisect_left(ascending, bound, cut, key=key) for bound in bounds]

    def _has_indent(self, ascending: list[str]) -> bool:
        """Of plain lines. An indent is a line that begins below `!`, in either of the two orders."""
        if self.separator:
            return False
        first = bisect_left(ascending, True, key=bool)  # empty lines come before all others
        return first < len(ascending) and ascending[first] < "!"

    def _keys(self, lines: list[str]) -> list[Any]:
        fields = _each(self._column, lines)
        if not self.numeric:
            return fields
        numbers = [number or "0" for number in _each(_NUMBER, fields)]
        exact = max(map(len, numbers), default=0) <= _FLOAT_DIGITS
        return list(map(float if exact else Decimal, numbers))

    def _field(self, line: str) -> str:
        return _first(self._column, line)

    def _number(self, line: str) -> str:
        return _first(_NUMBER, self._field(line)) or "0"

    @cached_property
    def _column(self) -> re.Pattern[str]:
        end = re.escape(self.separator or "")
        field = rf"[^{end}\n]*" if end else r"[ \t]*[^ \t\n]*"
        skipped = f"{field}{end}?" if end else field
        return re.compile(rf"(?:{skipped}){{{self.column - 1}}}({field}).*\n?")

    @cached_property
    def _low_bytes_changed(self) -> bytes:
        harmless = "\n" if self.separator else "\n\t"
        lowest = ord(self.separator or " ")
        return bytes(byte + (byte < lowest and chr(byte) not in harmless) for byte in range(256))


def _each(pattern: re.Pattern[str], lines: list[str]) -> list[str]:
    """One search for all the lines costs much less than one for each."""
    return pattern.findall("\n".join(lines))[: len(lines)]


def _first(pattern: re.Pattern[str], line: str) -> str:
    match = pattern.match(line)
    assert match  # all of its parts are optional
    return match[1]
