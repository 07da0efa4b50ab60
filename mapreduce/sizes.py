"""Sizes in bytes, as people write them."""

import re

_UNITS = "BKMGT"
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *([KMGT]?)(?:I?B)?", re.IGNORECASE)


def parse_size(size: int | str, name: str) -> int:
    """Return the bytes in a size such as "64MB". `name` is the option that it came from, for the error.

    Units are powers of 1024, as in `sort -S`.
    """
    size_bytes = 0
    if match := _SIZE.fullmatch(str(size).strip()):
        number, unit = float(match[1]), match[2].upper() or "B"
        size_bytes = int(number * 1024 ** _UNITS.index(unit))
    if not 0 < size_bytes < 1 << 63:
        raise ValueError(f'{name} must be a positive number of bytes or a size such as "64MB", not {size!r}')
    return size_bytes


def format_size(size_bytes: float) -> str:
    """Return a size for a message, such as "1.5 MB". Its units are powers of 1000."""
    for unit in ("B", "kB", "MB", "GB"):
        if size_bytes < 1000:
            decimals = 0 if unit == "B" else 1
            return f"{size_bytes:.{decimals}f} {unit}"
        size_bytes /= 1000
    return f"{size_bytes:.1f} TB"


def count_of(number: float, noun: str) -> str:
    """Return a number with its noun, as in "1 task" and "1,200 tasks"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
