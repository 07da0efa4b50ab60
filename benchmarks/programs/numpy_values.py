"""The sum of each sensor's vectors, with an array for each reading."""

import sys
from collections.abc import Sequence

import numpy as np

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer

STEPS = np.arange(16)


class Vectors(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, np.ndarray]]:
        _, sensor, level = value.split()
        return [(sensor, STEPS * int(level))]


class Sum(Reducer):
    def reduce(self, key: str, values: Sequence[np.ndarray]) -> list[int]:
        return np.sum(values, axis=0).tolist()


if __name__ == "__main__":
    print(mapreduce(MapReduce(sys.argv[1], Vectors(), Sum(), sys.argv[2])).engine)
