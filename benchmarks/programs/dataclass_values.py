"""The last day on which each sensor was at its highest, with a dataclass for each reading."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer


@dataclass
class Reading:
    day: str
    level: int


class Readings(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, Reading]]:
        day, sensor, level = value.split()
        return [(sensor, Reading(day, int(level)))]


class Peak(Reducer):
    def reduce(self, key: str, values: Sequence[Reading]) -> str:
        return max((reading.level, reading.day) for reading in values)[1]


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Readings(), Peak(), sys.argv[2])).engine)
