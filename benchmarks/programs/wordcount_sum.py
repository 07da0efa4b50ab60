"""Counts words with the built-in Sum."""

import sys

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce
from mapreduce.reducers import Sum


class Words(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, int]]:
        return [(word, 1) for word in value.split()]


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Words(), Sum(), sys.argv[2])).engine)
