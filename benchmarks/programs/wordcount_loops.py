"""Counts words as a beginner would: cut at each space, with loops that append and add."""

import sys
from collections.abc import Sequence

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer


class Words(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, int]]:
        pairs = []
        for word in value.split(" "):
            pairs.append((word, 1))
        return pairs


class Sum(Reducer):
    def reduce(self, key: str, values: Sequence[int]) -> int:
        total = 0
        for count in values:
            total += count
        return total


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Words(), Sum(), sys.argv[2])).engine)
