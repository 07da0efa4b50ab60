"""Spares the pass that counts the lines of divided files, where only an error could need their numbers.

A task that has to name a line then counts those before its split by itself.
"""

from msgspec.structs import replace

from mapreduce.analysis.fields import is_unused
from mapreduce.config import BatchMapper, Mapper, TableMapper, overrides
from mapreduce.formats.lines import Lines
from mapreduce.planning.nodes import Graph, Input, Map, Node, NodeId, Scan
from mapreduce.tasks.calling.process_setup import has_process_setup


def skip_line_counts(graph: Graph) -> Graph:
    """Take the surveys from each input whose mapper certainly sees no line's number."""
    changed: dict[NodeId, Node] = {}
    for _, node in graph.each(Map):
        scan = graph[node.source]
        # With records to skip, every task might count all the lines before its own.
        if not (isinstance(scan, Scan) and scan.input.surveys) or scan.step.allowance.limit:
            continue
        if (
            scan.input.is_quick_to_count
            and not scan.step.calls
            and _needs_no_numbers(node.mapper, scan.input)
        ):
            changed[node.source] = replace(scan, input=replace(scan.input, surveys=()))
    return graph.replacing(changed)


def _needs_no_numbers(mapper: Mapper, source: Input) -> bool:
    reader = source.feed.reader
    if isinstance(mapper, BatchMapper | TableMapper) or overrides(mapper, "parse"):
        return False
    if type(reader) is not Lines:
        return type(reader).__module__ == "mapreduce.formats.jsonlines"  # Its keys are paths.
    return not (reader.record_start or has_process_setup(mapper)) and is_unused(mapper.map, 0)
