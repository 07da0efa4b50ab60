"""The distance from START to each vertex, or Infinity. Lines are directed edges: `source target [length]`.

python examples/shortest_paths.py INPUT OUTPUT [START]

A length is 1 unless given. START is by default the first id in text order.
"""

import math
import sys

from mapreduce import mapreduce
from mapreduce.graph import EdgeList, GraphJob, VertexProgram


def length(text):
    if not float(text) >= 0:
        raise ValueError(f"a length must be 0 or more, not {text}")
    return int(text) if text.isdigit() else float(text)


class ShortestPaths(VertexProgram):
    parse = EdgeList(weight=length)
    combine = min
    aggregates = {"start": min}

    def __init__(self, start=None):
        self.start = start

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            vertex.value = math.inf
            if self.start in (None, vertex.id):
                vertex.aggregate("start", vertex.id)
            return
        if vertex.superstep == 1:
            if vertex.aggregated("start") is None:
                raise LookupError(f"the graph has no vertex {self.start!r} to start from")
            messages = [0] if vertex.id == vertex.aggregated("start") else []
        if messages and messages[0] < vertex.value:
            vertex.value = messages[0]
            for neighbour, weight in zip(vertex.edges, vertex.weights, strict=True):
                vertex.send(neighbour, vertex.value + weight)
        vertex.vote_to_halt()


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    mapreduce(GraphJob(sys.argv[1], ShortestPaths(*sys.argv[3:]), sys.argv[2]))
