"""Sends COUNT pairs of one SHAPE through one task of each stage in a small budget, and counts them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mapreduce import mapreduce
from mapreduce.config import Items, Mapper, MapReduce, Reducer


@dataclass
class Point:
    x: int
    label: str


def array(number: int) -> Any:
    import numpy as np

    return np.full(1000, number)


def scrambled(number: int) -> int:
    return number * 2654435761 % (1 << 32)


PAIRS: dict[str, Callable[[int], tuple[Any, Any]]] = {
    "tiny-keys": lambda n: (scrambled(n), None),
    "one-key": lambda n: ("all", n),
    "empties": lambda n: (n % 3, [[], {}, [[], set()], [{}] * (n % 5)]),
    "objects": lambda n: (n % 3, Point(n, f"point {n}")),
    "arrays": lambda n: (n % 3, array(n)),
    "long-keys": lambda n: (f"{scrambled(n):010000}", n),
    "sort-key": lambda n: (scrambled(n), n),
    "sort-values": lambda n: ("all", (scrambled(n), str(n))),
    "combiner": lambda n: (str(scrambled(n)), 1),
    "chain": lambda n: (scrambled(n), [str(n)] * 10),
}
OPTIONS: dict[str, dict[str, Any]] = {
    "sort-key": {"sort_key": lambda key: (key % 7, str(key))},
    "sort-values": {"sort_values": True},
    "combiner": {"combiner": lambda _, values: sum(values)},
}


class Generate(Mapper):
    def map(self, key: int, value: tuple[str, int]) -> Iterator[tuple[Any, Any]]:
        shape, count = value
        yield from map(PAIRS[shape], range(count))


class Count(Reducer):
    values = 0

    def reduce(self, key: Any, values: Sequence[Any]) -> None:
        self.values += sum(1 for _ in values)

    def teardown(self) -> Iterator[tuple[str, int]]:
        yield "values", self.values


if __name__ == "__main__":
    shape, count = sys.argv[1:]
    options = {"memory": "64MB", "partitions": 1, **OPTIONS.get(shape, {})}
    source, mapper = Items([(shape, int(count))]), Generate()
    if shape == "chain":
        source, mapper = MapReduce(source, mapper, Reducer(), **options), Mapper()
    print(dict(mapreduce(MapReduce(source, mapper, Count(), **options)))["values"])
