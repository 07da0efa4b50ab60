"""Passes a message round a ring for COUNT supersteps, with no checkpoint, and prints how that went."""

import sys
from collections.abc import Sequence

from mapreduce import mapreduce
from mapreduce.graph import GraphJob, Vertex, VertexProgram


class Relay(VertexProgram):
    def __init__(self, supersteps: int) -> None:
        self.supersteps = supersteps

    def compute(self, vertex: Vertex, messages: Sequence[int]) -> None:
        vertex.value = vertex.superstep
        if (messages or vertex.id == "0") and vertex.superstep + 1 < self.supersteps:
            vertex.send_to_neighbours(1)
        vertex.vote_to_halt()


if __name__ == "__main__":
    source, output, count = sys.argv[1:]
    result = mapreduce(GraphJob(source, Relay(int(count)), output, checkpoint_every=int(count)))
    print(result.engine, result.stats["supersteps"], result.stats["seconds"])
