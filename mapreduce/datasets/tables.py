"""Shows records as a table, in a terminal or a notebook."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

from framework.errors import printable
from mapreduce.core.errors import short_repr
from mapreduce.core.primitives import as_dict

MAX_CELL_CHARS = 60


def as_text(records: Sequence[Any], *, has_more: bool) -> str:
    """Return a table with a line for each record. Numbers are set to the right."""
    from rich.cells import cell_len

    if not records:
        return "(no records)"
    lines: list[list[str]] = [[] for _ in range(len(records) + 2)]
    for name, values in _columns_of(records).items():
        cells = [_cell(name), *map(_cell, values)]
        width = max(map(cell_len, cells))
        cells.insert(1, "-" * width)
        is_numeric = all(isinstance(value, Number | None | _Absent) for value in values)
        for line, cell in zip(lines, cells, strict=True):
            padding = " " * (width - cell_len(cell))
            line.append(padding + cell if is_numeric else cell + padding)
    return "\n".join(["  ".join(line).rstrip() for line in lines] + ["..."] * has_more)


def as_html(records: Sequence[Any], *, has_more: bool) -> str:
    from mapreduce.client.result import html_table, html_text

    if not records:
        return "<p>(no records)</p>"
    columns = _columns_of(records)
    rows = [[html_text(_cell(value)) for value in row] for row in zip(*columns.values(), strict=True)]
    return html_table(rows + [["..."]] * has_more, [html_text(_cell(name)) for name in columns])


class _Absent:
    """Stands for a field that other records have, and this one lacks."""

    def __str__(self) -> str:
        return ""


def _columns_of(records: Sequence[Any]) -> dict[Any, list[Any]]:
    rows = list(map(_row_of, records))
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name, _Absent()) for row in rows] for name in names}


def _row_of(record: Any) -> dict[Any, Any]:
    try:
        return as_dict(record) or {"value": record}
    except TypeError:
        return {"value": record}


def _cell(value: Any) -> str:
    """Return a value as one short line, with nothing that a terminal would act on."""
    text = short_repr(value) if isinstance(value, bytes | list | tuple | dict | set) else str(value)
    if len(text) > MAX_CELL_CHARS:
        text = text[: MAX_CELL_CHARS - 3] + "..."
    return printable(text)
