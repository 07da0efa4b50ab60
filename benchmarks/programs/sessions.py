"""For each user, the number of visits and the page that the first began on."""

import sys
from collections.abc import Sequence
from itertools import pairwise

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer

GAP_S = 1800


class Events(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, tuple[int, str]]]:
        user, second, page = value.split()
        return [(user, (int(second), page))]


class Visits(Reducer):
    def reduce(self, key: str, values: Sequence[tuple[int, str]]) -> tuple[int, str]:
        ordered = sorted(values)
        return 1 + sum(b[0] - a[0] > GAP_S for a, b in pairwise(ordered)), ordered[0][1]


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Events(), Visits(), sys.argv[2])).engine)
