"""The total level of each day."""

from collections.abc import Iterable

from benchmarks.peers import read_lines
from benchmarks.peers.groupby_csv import totals


def loop(source: str) -> Iterable[tuple[str, int]]:
    levels = totals((day, int(level)) for day, _, level in map(str.split, read_lines(source)))
    return ((f'"{day}"', level) for day, level in levels)  # Our writer gives a date as JSON.
