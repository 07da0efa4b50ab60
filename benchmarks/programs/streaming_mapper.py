"""The mapper of a Hadoop Streaming word count, as tutorials write it."""

import sys

for line in sys.stdin:
    for word in line.split():
        print(f"{word}\t1")
