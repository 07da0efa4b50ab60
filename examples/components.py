"""Connected components: each vertex gets the first id of its component, in text order.

Lines are `id neighbour ...`, so an edge list will do. Edges count in both directions.

python examples/components.py INPUT OUTPUT
"""

import sys

from mapreduce import mapreduce
from mapreduce.graph import AdjacencyList, GraphJob, VertexProgram


class Components(VertexProgram):
    parse = AdjacencyList(directed=False)
    combine = min

    def compute(self, vertex, messages):
        if vertex.superstep == 0 or messages[0] < vertex.value:
            vertex.value = messages[0] if messages else vertex.id
            vertex.send_to_neighbours(vertex.value)
        vertex.vote_to_halt()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    mapreduce(GraphJob(sys.argv[1], Components(), sys.argv[2]))
