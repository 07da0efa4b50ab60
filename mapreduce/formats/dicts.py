"""Rows of cells to records whose values are dicts, in half the time of `dict(zip(names, row))`."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any


@lru_cache(maxsize=64)
def dict_maker(width: int, constants: int = 0) -> Callable[..., Iterable[tuple[str, Any]]]:
    """A function of the path, the rows, all the names, and the cells that every row has at its end.

    It is a dict display, into whose code only these two numbers enter.
    """
    names, cells = ([f"{letter}{column}" for column in range(width + constants)] for letter in "nc")
    display = ", ".join(map(": ".join, zip(names, cells, strict=True)))
    arguments, row = ", ".join(names + cells[width:]), ", ".join(cells[:width])
    code = f"lambda path, rows, {arguments}: ((path, {{{display}}}) for [{row}] in rows)"
    return eval(code)  # type: ignore[no-any-return]
