"""The N most frequent words, the most frequent first. N is 10 unless it is given."""

import heapq
import re
import sys

from mapreduce import MapReduce, Reducer, mapreduce


def words(_, line):
    return [(word, 1) for word in re.findall(r"\w+", line.lower())]


def total(word, counts):
    return sum(counts)


def to_one_key(word, count):
    return [("top", (word, count))]


class Best(Reducer):
    """Passes on the `n` most frequent words.

    As the combiner it does so in each task, so the reducer gets few.
    """

    def __init__(self, n):
        self.n = n

    def reduce(self, key, entries):
        for entry in heapq.nsmallest(self.n, entries, key=lambda entry: (-entry[1], entry[0])):
            yield key, entry


class Ranking(Best):
    def reduce(self, key, entries):
        for _, (word, count) in super().reduce(key, entries):
            yield word, count


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit("usage: python top_n.py INPUT OUTPUT [N]")
    n = int(sys.argv[3]) if len(sys.argv) == 4 else 10
    counts = MapReduce(sys.argv[1], words, total, combiner=total)
    mapreduce(MapReduce(counts, to_one_key, Ranking(n), sys.argv[2], combiner=Best(n), partitions=1))
