"""Graph jobs: a vertex program, run in supersteps as in Pregel. docs/graph.md is the manual."""

from mapreduce.core.native import Vertex
from mapreduce.graph.config import GraphJob
from mapreduce.graph.lines import AdjacencyList, EdgeList
from mapreduce.graph.program import VertexProgram

__all__ = ["AdjacencyList", "EdgeList", "GraphJob", "Vertex", "VertexProgram"]
