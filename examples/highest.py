"""The largest value spreads along the edges. Lines are `id value neighbour ...`.

python examples/highest.py INPUT OUTPUT
"""

import math
import sys

from mapreduce import mapreduce
from mapreduce.graph import AdjacencyList, GraphJob, VertexProgram


def number(text):
    if math.isnan(value := float(text)):
        raise ValueError("NaN is neither larger nor smaller than any value")
    return int(text) if text.lstrip("+-").isdigit() else value


class Highest(VertexProgram):
    parse = AdjacencyList(value=number)
    combine = max

    def compute(self, vertex, messages):
        # A neighbour with no line of its own starts with the value None.
        if messages and (vertex.value is None or messages[0] > vertex.value):
            vertex.value = messages[0]
            vertex.send_to_neighbours(vertex.value)
        elif vertex.superstep == 0 and vertex.value is not None:
            vertex.send_to_neighbours(vertex.value)
        vertex.vote_to_halt()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    mapreduce(GraphJob(sys.argv[1], Highest(), sys.argv[2]))
