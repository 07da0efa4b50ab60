"""Prints a command's table, in columns that both people and `awk` can read."""

from collections.abc import Iterable, Sequence

import click

from framework.errors import printable


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print the rows under their headings, in columns that are padded with spaces."""
    lines = [list(headings)]
    lines += [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
