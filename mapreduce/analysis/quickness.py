"""Tells the functions that certainly take next to no time on one line of text."""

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

# The time that these take follows from the size of what they are given, unlike that of `range` or `pow`.
_QUICK_FUNCTIONS = (all, any, enumerate, float, int, len, list, max, min, set, sorted, str, sum, tuple, zip)
_NOT_QUICK = (ast.While, ast.Pow, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.Global, ast.Nonlocal)


def is_quick(method: object) -> bool:
    """Return whether a function or bound method only works on its arguments, and in quick ways."""
    found = unbound(method)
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
