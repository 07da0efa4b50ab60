"""Counts the words of ./input. Run it as: python program.py out/"""

import re
import sys

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer

WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")


class WordMapper(Mapper):
    def map(self, key, value):
        return [(word, 1) for word in WORD.findall(value.lower())]


class SumReducer(Reducer):
    def reduce(self, key, values):
        return sum(values)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python program.py OUTPUT_FOLDER")
    mapreduce(MapReduce("./input", WordMapper(), SumReducer(), sys.argv[1], combiner=SumReducer()))
