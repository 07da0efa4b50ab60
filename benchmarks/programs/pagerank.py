"""Ten updates of PageRank from ranks of 1/n, on a graph in which every vertex has edges in and out."""

import sys
from collections.abc import Sequence

from mapreduce import mapreduce
from mapreduce.graph import GraphJob, Vertex, VertexProgram

ITERATIONS = 10
DAMPING = 0.85


class PageRank(VertexProgram):
    def compute(self, vertex: Vertex, messages: Sequence[float]) -> None:
        if vertex.superstep == 0:
            vertex.value = 1 / vertex.total_vertices
        else:
            vertex.value = (1 - DAMPING) / vertex.total_vertices + DAMPING * sum(messages)
        if vertex.superstep < ITERATIONS:
            vertex.send_to_neighbours(vertex.value / vertex.degree)
        else:
            vertex.vote_to_halt()


if __name__ == "__main__":
    print(mapreduce(GraphJob(sys.argv[1], PageRank(), sys.argv[2])).engine)
