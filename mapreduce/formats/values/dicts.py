"""Makes records whose values are dicts from rows of cells, in half the time of `dict(zip(names, row))`."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any


@lru_cache(maxsize=64)
def dict_maker(width: int) -> Callable[..., Iterable[tuple[str, Any]]]:
    """Return a function that takes a path, rows of this width and the columns' names, and gives the records.

    Its code is made from the width alone, and so holds nothing from a file. For a width of 2 it is:

        lambda path, rows, n0, n1: ((path, {n0: c0, n1: c1}) for [c0, c1] in rows)
    """
    names = ", ".join(f"n{column}" for column in range(width))
    cells = ", ".join(f"c{column}" for column in range(width))
    items = ", ".join(f"n{column}: c{column}" for column in range(width))
    code = f"lambda path, rows, {names}: ((path, {{{items}}}) for [{cells}] in rows)"
    return eval(code)  # type: ignore[no-any-return]
