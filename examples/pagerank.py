"""PageRank of a graph given as lines of `id neighbour neighbour ...`. The ranks sum to 1.

python examples/pagerank.py INPUT OUTPUT
"""

import sys
from operator import add

from mapreduce import mapreduce
from mapreduce.graph import GraphJob, VertexProgram

DAMPING = 0.85
TOLERANCE = 1e-8  # for the sum of all changes in one superstep


class PageRank(VertexProgram):
    aggregates = {"change": add, "stranded": add}

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            rank = 1 / vertex.total_vertices
        elif vertex.aggregated("change", 1) < TOLERANCE:
            vertex.vote_to_halt()
            return
        else:
            everyones = 1 - DAMPING + DAMPING * vertex.aggregated("stranded", 0)
            rank = everyones / vertex.total_vertices + DAMPING * sum(messages)
            vertex.aggregate("change", abs(rank - vertex.value))
        vertex.value = rank
        if vertex.degree:
            vertex.send_to_neighbours(rank / vertex.degree)
        else:
            vertex.aggregate("stranded", rank)  # with no edges out, its rank is spread over all


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    mapreduce(GraphJob(sys.argv[1], PageRank(), sys.argv[2]))
