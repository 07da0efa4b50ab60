"""Sizes and rates, as people write them."""

import re

_UNITS = "BKMGT"
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *([KMGT]?)(?:I?B)?", re.IGNORECASE)
_RATE = re.compile(r"(\d[\d_]*(?:\.\d+)?) */ *(s|min|h)")
_SECONDS = {"s": 1, "min": 60, "h": 3600}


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


def parse_rate(rate: str) -> float:
    """Return the calls a second in a rate such as "500/min"."""
    match = _RATE.fullmatch(rate.strip()) if isinstance(rate, str) else None
    if not (match and (calls := float(match[1].replace("_", "")))):
        raise ValueError(
            f'rate must be a number of calls such as "100/s", "500/min" or "2000/h", not {rate!r}'
        )
    return calls / _SECONDS[match[2]]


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
