"""The example that cleans a corpus."""

import sys

from examples.clean_corpus import cleaning
from mapreduce import mapreduce

if __name__ == "__main__":
    print(mapreduce(cleaning(sys.argv[1], sys.argv[2]))[0].engine)
