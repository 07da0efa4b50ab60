"""Counts words, into one file for each range of first letters."""

import sys

from mapreduce import MapReduce, mapreduce

PUNCTUATION = str.maketrans(dict.fromkeys('.,?:;!"', " "))
RANGES = ["a2e", "f2n", "o2s", "t2z"]


def words(_, line):
    return [(word, 1) for word in line.translate(PUNCTUATION).lower().split()]


def total(word, counts):
    return sum(counts)


def by_letter(word):
    return next((name for name in RANGES if name[0] <= word[0] <= name[-1]), "_default")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python wordcount_by_letter.py INPUT OUTPUT")
    mapreduce(MapReduce(sys.argv[1], words, total, sys.argv[2], combiner=total, partitioner=by_letter))
