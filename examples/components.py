"""Connected components: each vertex gets the first id of its component, in text order.

Lines are `id neighbour ...`, so an edge list will do. Edges count in both directions.

python examples/components.py INPUT OUTPUT
"""

import sys

from mapreduce import mapreduce
from mapreduce.graph import Components, GraphJob

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    mapreduce(GraphJob(sys.argv[1], Components(), sys.argv[2]))
