"""Counts words COUNT times in a row on the running cluster, and prints each call's seconds."""

import sys
import time
from collections.abc import Sequence

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer


class Words(Mapper):
    def map(self, key: int, value: str) -> list[tuple[str, int]]:
        return [(word, 1) for word in value.split()]


class Sum(Reducer):
    def reduce(self, key: str, values: Sequence[int]) -> int:
        return sum(values)


if __name__ == "__main__":
    source, output, count = sys.argv[1:]
    for _ in range(int(count)):
        config = MapReduce(source, Words(), Sum(), output)
        started = time.perf_counter()
        result = mapreduce(config)
        print(time.perf_counter() - started)
        if result.engine != "cluster":
            sys.exit(f"The job ran on the {result.engine} engine, not on the cluster.")
