"""The lines that match a regular expression, in input order. With none given, it looks for "error"."""

import re
import sys

from mapreduce import Mapper, MapReduce, mapreduce


class Grep(Mapper):
    def __init__(self, pattern):
        self.pattern = re.compile(pattern)

    def map(self, number, line):
        if self.pattern.search(line):
            yield f"{self.context.path}:{number}", line


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit("usage: python grep.py INPUT OUTPUT [PATTERN]")
    pattern = sys.argv[3] if len(sys.argv) == 4 else "(?i)error"
    mapreduce(MapReduce(sys.argv[1], Grep(pattern), output_folder=sys.argv[2]))
