"""From HTML files: each word, with the sorted list of the files that hold it."""

import re
import sys

from mapreduce import MapReduce, mapreduce
from mapreduce.formats import Html


def words(path, text):
    return [(word, [path]) for word in set(re.findall(r"\w+", text.lower()))]


def merge(word, lists):
    """Merge lists of paths. It returns the kind of value that it takes, so it can be the combiner too."""
    return sorted({path for paths in lists for path in paths})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python inverted_index.py INPUT OUTPUT")
    mapreduce(MapReduce(sys.argv[1], words, merge, sys.argv[2], combiner=merge, reader=Html()))
