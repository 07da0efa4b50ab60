"""Counts the matches of a pattern in lower-cased lines."""

import re
import sys
from collections.abc import Sequence

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer

WORD = re.compile(r"\w+")


class Words(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, int]]:
        return [(word, 1) for word in WORD.findall(value.lower())]


class Sum(Reducer):
    def reduce(self, key: str, values: Sequence[int]) -> int:
        return sum(values)


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Words(), Sum(), sys.argv[2])).engine)
