"""Opens the memos of a job's steps, each for the function that it has now."""

import dis
import inspect
import sys
from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from mapreduce.analysis.fields import is_unused
from mapreduce.config import Mapper, overrides
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.nodes import Graph, Map, NodeId
from mapreduce.planning.reuse import content_digests
from mapreduce.shipping.packing import fingerprint_of
from mapreduce.shipping.settings.system import READS_ARGUMENTS
from mapreduce.storage.memos import Function, Memo
from mapreduce.storage.opening_memos import open_memo
from mapreduce.tasks.wrappers.base import Wrapper, called_by


class _Described(NamedTuple):
    function: Function
    covers: tuple[str, ...]  # what of a record its results may depend on, besides the value


def open_memos(graph: Graph, builder: PlanBuilder) -> dict[NodeId, Memo]:
    """Return the memo of each map that has one, or raise JobFailed."""
    by_folder = defaultdict[str, dict[NodeId, Map]](dict)
    names: dict[str, str] = {}  # each folder as the user has named it
    for number, node in graph.each(Map):
        if node.step.calls and (name := node.step.calls.memo):
            folder = builder.check_apart(name)
            by_folder[folder][number], names[folder] = node, name
    memos: dict[NodeId, Memo] = {}
    for id_, (folder, maps) in enumerate(by_folder.items()):
        described = [_described(node) for node in maps.values()]
        if any(each != described[0] for each in described):
            given = " and ".join(each.function.name for each in described)
            raise JobFailed(
                f"The memo {names[folder]} can keep the results of only one function, and is given {given}."
            )
        function, covers = described[0]
        memos |= dict.fromkeys(maps, open_memo(names[folder], id_, function, covers, builder.storage))
    return memos


def _described(node: Map) -> _Described:
    """Describe the function of a map, or raise JobFailed if its results could not be kept by record."""
    mapper, name = node.mapper, _name_of(node.mapper)
    code = (type(mapper).__name__, mapper.function) if isinstance(mapper, Wrapper) else mapper
    facets, mentions = fingerprint_of(code)
    has_context = "context" in mentions.words
    if has_context and "counters" in mentions.attributes:
        raise JobFailed(f"memo= cannot tell when context.counters have changed, which {name} may read.")
    if overrides(mapper, "teardown") and _may_give_pairs(mapper.teardown):
        raise JobFailed(
            f"With memo=, {name} is not called for the records that are kept, so its teardown() "
            "may give no pairs. Collect them in a reducer."
        )
    side_files = content_digests(list(node.step.files.files.values()))
    arguments = [] if mentions.words.isdisjoint(READS_ARGUMENTS) else [ascii(sys.argv[1:]).encode()]
    digest = xxh3_128_hexdigest(b"".join([*sorted(facets.values()), *side_files, *arguments]))
    covers = [] if isinstance(mapper, Wrapper) or is_unused(called_by(mapper), 0) else ["key"]
    if has_context and not mentions.words.isdisjoint(["path", "paths"]):
        covers.append("path")
    return _Described(Function(name, digest), tuple(covers))


def _may_give_pairs(method: Any) -> bool:
    """Return whether a method yields, or may return anything but None."""
    if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
        return True
    for before, instruction in pairwise(dis.get_instructions(method)):
        returned = {"RETURN_CONST": instruction, "RETURN_VALUE": before}.get(instruction.opname)
        if returned and not (returned.opname.endswith("_CONST") and returned.argval is None):
            return True
    return False


def _name_of(mapper: Mapper) -> str:
    if isinstance(mapper, Wrapper):
        return mapper.label.name
    return str(getattr(vars(mapper).get("map"), "__name__", type(mapper).__name__))
