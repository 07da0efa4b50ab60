"""The lowest, mean and highest temperature of each station."""

import sys

from mapreduce import MapReduce, mapreduce
from mapreduce.reducers import Aggregate, Max, Mean, Min


def by_station(_: int, line: str) -> list[tuple[str, float]]:
    station, temperature = line.split(";")
    return [(station, float(temperature))]


if __name__ == "__main__":
    statistics = Aggregate(min=Min(), mean=Mean(), max=Max())
    print(mapreduce(MapReduce(sys.argv[1], by_station, statistics, sys.argv[2])).engine)
