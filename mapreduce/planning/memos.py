"""Opens the memos of a job's steps, each for the function that it has now."""

from collections import defaultdict

from xxhash import xxh3_128_hexdigest

from mapreduce.analysis.fields import is_unused
from mapreduce.config import BatchMapper, Mapper
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.nodes import Graph, Map, NodeId
from mapreduce.planning.reuse import content_digests
from mapreduce.shipping.packing import fingerprint_of
from mapreduce.storage.memos import Function, Memo
from mapreduce.storage.opening_memos import open_memo
from mapreduce.tasks.wrappers.base import Wrapper


def open_memos(graph: Graph, builder: PlanBuilder) -> dict[NodeId, Memo]:
    """Return the memo of each map that has one, or raise JobFailed."""
    by_folder = defaultdict[str, dict[NodeId, Map]](dict)
    for number, node in graph.each(Map):
        if node.step.calls and node.step.calls.memo:
            by_folder[builder.check_apart(node.step.calls.memo)][number] = node
    memos: dict[NodeId, Memo] = {}
    for id_, maps in enumerate(by_folder.values()):
        first, *others = described = [_described(node) for node in maps.values()]
        name = next(node.step.calls.memo for node in maps.values() if node.step.calls) or ""
        if others.count(first) < len(others):
            names = " and ".join(function.name for function, _ in described)
            raise JobFailed(
                f"The memo {name} can keep the results of only one function, and is given {names}."
            )
        memos |= dict.fromkeys(maps, open_memo(name, id_, *first, builder.storage))
    return memos


def _described(node: Map) -> tuple[Function, tuple[str, ...]]:
    """Return the function of a map, and what of a record its results may depend on besides the value."""
    mapper = node.mapper
    code = (type(mapper).__name__, mapper.function) if isinstance(mapper, Wrapper) else mapper
    facets, mentions = fingerprint_of(code)
    side_files = content_digests(list(node.step.files.files.values()))
    digest = xxh3_128_hexdigest(b"".join([*sorted(facets.values()), *side_files]))
    covers = [] if isinstance(mapper, Wrapper) or is_unused(_method_of(mapper), 0) else ["key"]
    if "context" in mentions.words and not mentions.words.isdisjoint(["path", "paths"]):
        covers.append("path")
    return Function(_name_of(mapper), digest), tuple(covers)


def _method_of(mapper: Mapper) -> object:
    return mapper.map_batch if isinstance(mapper, BatchMapper) else mapper.map


def _name_of(mapper: Mapper) -> str:
    if isinstance(mapper, Wrapper):
        return mapper.label.name
    return str(getattr(vars(mapper).get("map"), "__name__", type(mapper).__name__))
