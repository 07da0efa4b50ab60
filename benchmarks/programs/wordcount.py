"""Counts words. Every pair crosses the shuffle."""

import sys
from collections.abc import Sequence

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer


class Words(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, int]]:
        return [(word, 1) for word in value.split()]


class Sum(Reducer):
    def reduce(self, key: str, values: Sequence[int]) -> int:
        return sum(values)


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Words(), Sum(), sys.argv[2])).engine)
