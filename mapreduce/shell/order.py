"""The order of `LC_ALL=C sort -kC,C`.

Lines are held as Latin-1 text: it sorts as its bytes do, and `list.sort` compares it faster than bytes.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

_BYTES = frozenset(map(chr, range(256)))
_BLANKS = " \t"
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
class SortOrder:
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
        if self.unique:
            firsts = self._firsts(lines)
            return list(map(firsts.__getitem__, sorted(firsts)))
        lines.sort()  # settles ties, since the sort by key is stable
        if not plain or self._has_indent(lines):
            lines.sort(key=partial(next, iter(self._keys(lines))))  # it asks for each key once, in turn
        return lines

    def rank(self, line: str) -> Any:
        """Compares as the line does in `ascending`."""
        (text,) = self._texts([line])
        key = Decimal(text or 0) if self.numeric else text
        return key if self.unique else (key, line)

    def bounds(self, lines: list[str]) -> list[Any]:
        """Small stand-ins for the keys, which never contradict them. Partitions are ranges of these."""
        return [float(key) if self.numeric else key[:_BOUND_CHARS] for key in self._keys(lines)]

    def divide(self, lines: list[str], bounds: Sequence[Any], plain: bool) -> list[list[str]]:
        """The lines before, between and after the bounds, for which `plain` must hold too.

        Plain lines are sorted and cut, which is quicker and leaves runs to merge. May change `lines`.
        """
        if plain:
            lines.sort()
            if not self._has_indent(lines):
                cut = 0
                cuts = [cut := bisect_left(lines, bound, cut) for bound in bounds]
                return [lines[start:end] for start, end in pairwise([0, *cuts, len(lines)])]
        keys: Iterable[Any]
        if self.unique:
            keys = firsts = self._firsts(lines)
            lines = list(firsts.values())
        elif bounds:
            keys = self._keys(lines)
        else:
            return [lines]
        shares: list[list[str]] = [[] for _ in range(len(bounds) + 1)]
        for key, line in zip(map(float, keys) if self.numeric else keys, lines, strict=True):
            shares[bisect_right(bounds, key)].append(line)
        return shares

    def _has_indent(self, ascending: list[str]) -> bool:
        """Of plain lines. An indent is a line that begins below `!`."""
        if self.separator:
            return False
        first = bisect_left(ascending, True, key=bool)  # empty lines come before all others
        return first < len(ascending) and ascending[first] < "!"

    def _firsts(self, lines: list[str]) -> dict[Any, str]:
        """The first line of each key."""
        return dict(zip(reversed(self._keys(lines)), reversed(lines), strict=True))

    def _keys(self, lines: list[str]) -> list[Any]:
        """They compare exactly with one another, but not with those of another call."""
        if not self.numeric:
            return self._texts(lines)
        bare = self.column == 1 and not self.separator and "".join(lines).encode("latin-1").isdigit()
        texts = lines if bare else self._texts(lines)
        if not all(texts):
            texts = [text or "0" for text in texts]
        numbers = list(map(float, texts))
        exact = max(map(len, texts), default=0) <= _FLOAT_DIGITS or len(set(numbers)) == len(set(texts))
        return numbers if exact else list(map(Decimal, texts))

    def _texts(self, lines: list[str]) -> list[str]:
        """One search for all the lines costs much less than one for each."""
        return self._key_text.findall("\n".join(lines))[: len(lines)]

    @cached_property
    def _key_text(self) -> re.Pattern[str]:
        """Matches any line. Its group is the column, or for `numeric` the number that begins it, if any."""

        def one_of(characters: Iterable[str]) -> str:
            # Listed, since `re` scans a negated set three times as slowly.
            listed = "".join(sorted(set(characters) - {"\n", self.separator}))
            return f"[{re.escape(listed)}]" if listed else r"[^\s\S]"

        blanks, digit = f"{one_of(_BLANKS)}*", one_of("0123456789")
        if self.separator:
            key = f"{one_of(_BYTES)}*"
            column = f"{key}{re.escape(self.separator)}?"
        else:
            key = column = f"{blanks}{one_of(_BYTES.difference(_BLANKS))}*"
        skipped = f"(?:{column}){{{self.column - 1}}}" if self.column > 1 else ""
        if self.numeric:
            skipped += blanks
            key = f"{one_of('-')}?(?:{digit}+{one_of('.')}?{digit}*|{one_of('.')}{digit}+)|"
        return re.compile(rf"{skipped}({key}).*\n?")

    @cached_property
    def _low_bytes_changed(self) -> bytes:
        harmless = "\n" if self.separator else "\n\t"
        lowest = ord(self.separator or " ")
        return bytes(byte + (byte < lowest and chr(byte) not in harmless) for byte in range(256))
