"""The total level of each day, with dates as keys."""

import sys
from collections.abc import Sequence
from datetime import date

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer


class Days(Mapper):
    def map(self, key: int, value: str) -> list[tuple[date, int]]:
        day, _, level = value.split()
        return [(date.fromisoformat(day), int(level))]


class Sum(Reducer):
    def reduce(self, key: date, values: Sequence[int]) -> int:
        return sum(values)


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Days(), Sum(), sys.argv[2])).engine)
