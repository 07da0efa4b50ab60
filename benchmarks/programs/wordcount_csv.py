"""Counts words with the built-in Sum, into CSV."""

import sys

from mapreduce import MapReduce, mapreduce
from mapreduce.formats import Csv
from mapreduce.reducers import Sum


def words(number: int, line: str) -> list[tuple[str, int]]:
    return [(word, 1) for word in line.split()]


if __name__ == "__main__":
    source, output = sys.argv[1:]
    print(mapreduce(MapReduce(source, words, Sum(), output, writer=Csv(key="value", value="count"))).engine)
