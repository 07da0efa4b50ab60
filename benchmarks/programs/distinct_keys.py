"""Shuffles the whole input in a small budget, each line under a key of its own."""

import sys
from collections.abc import Sequence

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer


class Keyed(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, str]]:
        name, payload = value.split()
        return [(name, payload)]


class CountLetter(Reducer):
    def reduce(self, key: str, values: Sequence[str]) -> int:
        return sum(value.count("a") for value in values)


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Keyed(), CountLetter(), sys.argv[2], memory="64MB")).engine)
