"""The TF-IDF of each word in each file, as three chained steps.

It is the word's share of the file's words, times ln(files with any word / files with this word).
"""

import math
import re
import sys

from mapreduce import Mapper, MapReduce, Reducer, mapreduce


class Words(Mapper):
    def map(self, number, line):
        return [((self.context.path, word), 1) for word in re.findall(r"\w+", line.lower())]


def total(key, counts):
    return sum(counts)


def by_file(key, count):
    path, word = key
    return [(path, (word, count))]


class Frequencies(Reducer):
    def reduce(self, path, counts):
        self.context.count("files")
        length = sum(count for _, count in counts)
        for word, count in counts:
            yield word, (path, count / length)


class Weights(Reducer):
    def reduce(self, word, frequencies):
        rarity = math.log(self.context.counters["files"] / len(frequencies))  # counted by the step before
        for path, frequency in frequencies:
            yield (word, path), frequency * rarity


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python tf_idf.py INPUT OUTPUT")
    counts = MapReduce(sys.argv[1], Words(), total, combiner=total)
    frequencies = MapReduce(counts, by_file, Frequencies())
    mapreduce(MapReduce(frequencies, reducer=Weights(), output_folder=sys.argv[2]))
