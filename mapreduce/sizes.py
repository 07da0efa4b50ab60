"""Sizes in bytes, as people write them."""

import re

_UNITS = "BKMGT"
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *([KMGT]?)(?:I?B)?", re.IGNORECASE)


def parse_size(size: int | str, name: str) -> int:
    """Units are powers of 1024, as in `sort -S`."""
    match = None if isinstance(size, bool) else _SIZE.fullmatch(str(size).strip())
    size_bytes = int(float(match[1]) * 1024 ** _UNITS.index(match[2].upper() or "B")) if match else 0
    if not 0 < size_bytes < 1 << 63:
        raise ValueError(f'{name} must be a positive number of bytes or a size such as "64MB", not {size!r}')
    return size_bytes


def format_size(size_bytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size_bytes < 1000:
            return f"{size_bytes:.{0 if unit == 'B' else 1}f} {unit}"
        size_bytes /= 1000
    return f"{size_bytes:.1f} TB"


def count_of(number: float, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
