"""The total level of each day, with datetimes or Decimals as keys."""

import sys
from collections.abc import Sequence

from day_types import Day, as_text, typed

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer


class Days(Mapper):
    def map(self, key: int, value: str) -> list[tuple[Day, int]]:
        day, _, level = value.split()
        return [(typed(day), int(level))]


class Sum(Reducer):
    def reduce(self, key: Day, values: Sequence[int]) -> str:
        return f"{as_text(key)} {sum(values)}"


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Days(), Sum(), sys.argv[2])).engine)
