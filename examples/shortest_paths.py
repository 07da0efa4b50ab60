"""The distance from START to each vertex, or Infinity. Lines are directed edges: `source target [length]`.

python examples/shortest_paths.py INPUT OUTPUT [START]

A length is 1 unless given. START is by default the first id in text order.
"""

import sys

from mapreduce import mapreduce
from mapreduce.graph import GraphJob, ShortestPaths

if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    mapreduce(GraphJob(sys.argv[1], ShortestPaths(*sys.argv[3:]), sys.argv[2]))
