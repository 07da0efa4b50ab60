"""PageRank of a graph given as lines of `id neighbour neighbour ...`. The ranks sum to 1.

python examples/pagerank.py INPUT OUTPUT
"""

import sys

from mapreduce import mapreduce
from mapreduce.graph import GraphJob, PageRank

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    mapreduce(GraphJob(sys.argv[1], PageRank(), sys.argv[2]))
