"""Tells the steps whose map tasks take next to no time on a small file, so that dividing it cannot pay.

For any other step a small file is divided among all the slots, since a mapper may spend minutes on one line.
"""

import ast
import re

from mapreduce.analysis.pure import ATTRIBUTES
from mapreduce.analysis.syntax import (
    bound_by,
    definition_of,
    nodes_in,
    positional_parameters,
    unbound,
    value_named,
)
from mapreduce.config import Code, Mapper, MapReduce, Reducer, as_code
from mapreduce.formats.base.reader import Reader
from mapreduce.formats.lines import Lines

SMALL_FILE_BYTES = 1 << 19  # A quick step maps so much in less time than further tasks would cost.

# The time that these take follows from the size of what they are given, unlike that of `range` or `pow`.
_QUICK_FUNCTIONS = (all, any, enumerate, float, int, len, list, max, min, set, sorted, str, sum, tuple, zip)
_NOT_QUICK = (ast.While, ast.Pow, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.Global, ast.Nonlocal)
_OTHER_METHODS = ("setup_process", "setup", "parse", "groupby", "teardown", "map_batch", "map_table")


def is_quick_step(config: MapReduce, mapper: Mapper, reader: Reader) -> bool:
    """Return whether a step's map tasks only take lines apart, and send the pieces to the shuffle."""
    # Without a shuffle, a slow step may be fused into these tasks.
    if type(reader) is not Lines or not config.shuffles() or config.partitioner:
        return False
    if config.combiner and not _is_quick(as_code(config.combiner, Reducer, "combiner"), Reducer, "reduce"):
        return False
    return _is_quick(mapper, Mapper, "map")


def _is_quick(code: Code, base: type, method: str) -> bool:
    """Return whether a mapper or combiner has only this method, and that only works on its arguments."""
    for name in _OTHER_METHODS:
        if getattr(getattr(code, name, None), "__func__", None) is not getattr(base, name, None):
            return False
    found = unbound(getattr(code, method))
    definition = found and definition_of(found[0])
    if not (found and definition):
        return False
    function, given = found
    if function.__defaults__ or function.__kwdefaults__:  # One may be a slow function.
        return False
    # `self` is not among them, so a function that looks at it is not taken for quick.
    variables = {*positional_parameters(definition)[len(given) :], *map(bound_by, nodes_in(definition))}
    if sum(isinstance(node, ast.For | ast.comprehension) for node in nodes_in(definition)) > 2:
        return False  # They may be nested, and so take a power of a line's length.
    for node in nodes_in(definition):
        match node:
            case ast.Attribute(attr=name) if name not in ATTRIBUTES:
                return False
            case ast.Name(id=name) if name not in variables and not _is_plain(value_named(name, function)):
                return False
            case _ if isinstance(node, _NOT_QUICK):
                return False
    return True


def _is_plain(value: object) -> bool:
    """Return whether a global is a simple constant, a pattern or a quick function."""
    return type(value) in (str, int, float, re.Pattern) or any(value is each for each in _QUICK_FUNCTIONS)
