"""Graph jobs: a vertex program, run in supersteps as in Pregel. docs/reference/graph.md is the manual."""

from mapreduce.core.leaves.graph import Vertex
from mapreduce.graph.algorithms import Components, PageRank, ShortestPaths
from mapreduce.graph.config import GraphJob
from mapreduce.graph.lines import AdjacencyList, EdgeList
from mapreduce.graph.program import VertexProgram

__all__ = [
    "AdjacencyList",
    "Components",
    "EdgeList",
    "GraphJob",
    "PageRank",
    "ShortestPaths",
    "Vertex",
    "VertexProgram",
]
