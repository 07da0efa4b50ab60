"""The last day of each sensor, with datetimes or Decimals as values."""

import sys
from collections.abc import Sequence

from day_types import Day, as_text, typed

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer


class Days(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, Day]]:
        day, sensor, _ = value.split()
        return [(sensor, typed(day))]


class Last(Reducer):
    def reduce(self, key: str, values: Sequence[Day]) -> str:
        return as_text(max(values))


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Days(), Last(), sys.argv[2])).engine)
