"""Word count with our program's own two functions, in which every pair crosses the shuffle."""

from collections.abc import Iterable
from typing import Any


def ones(line: str) -> list[tuple[str, int]]:
    pairs = []
    for word in line.split(" "):
        pairs.append((word, 1))
    return pairs


def add_up(counts: Iterable[int]) -> int:
    total = 0
    for count in counts:
        total += count
    return total


def spark(context: Any, source: str) -> Any:
    return context.textFile(source).flatMap(ones).groupByKey().mapValues(add_up)
