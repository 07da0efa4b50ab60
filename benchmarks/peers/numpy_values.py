"""The sum of each sensor's vectors, which needs no arrays."""

from collections.abc import Iterable

from benchmarks.peers import read_lines
from benchmarks.peers.groupby_csv import totals


def loop(source: str) -> Iterable[tuple[str, list[int]]]:
    levels = totals((sensor, int(level)) for _, sensor, level in map(str.split, read_lines(source)))
    return ((sensor, [step * level for step in range(16)]) for sensor, level in levels)
