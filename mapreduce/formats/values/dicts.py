"""Rows of cells to records whose values are dicts, in half the time of `dict(zip(names, row))`."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any


@lru_cache(maxsize=64)
def dict_maker(width: int) -> Callable[..., Iterable[tuple[str, Any]]]:
    """A function of the path, the rows and the names. Only the width enters into its code."""
    names, cells = ([f"{letter}{column}" for column in range(width)] for letter in "nc")
    display = ", ".join(map(": ".join, zip(names, cells, strict=True)))
    arguments, row = ", ".join(names), ", ".join(cells)
    code = f"lambda path, rows, {arguments}: ((path, {{{display}}}) for [{row}] in rows)"
    return eval(code)  # type: ignore[no-any-return]
