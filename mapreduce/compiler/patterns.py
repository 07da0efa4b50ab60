"""Translates the calls of `re` into the methods of patterns, which the evaluator has."""

import ast
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from mapreduce.compiler import library
from mapreduce.compiler.expressions import Body, has_star
from mapreduce.compiler.names import Held, Operand
from mapreduce.compiler.program import Register
from mapreduce.compiler.texts import Texts, is_debugging

# The functions that are also a pattern's methods.
_METHODS = frozenset({re.findall, re.finditer, re.fullmatch, re.match, re.search, re.split, re.sub, re.subn})
# For some methods of patterns and of texts: the keyword that limits their work, and how many arguments come
# before it.
LIMITS = {"split": ("maxsplit", 1), "rsplit": ("maxsplit", 1), "sub": ("count", 2), "subn": ("count", 2)}
_REMEMBERED_PATTERNS = 512  # `re` remembers as many, but takes far longer to look one up.


class Patterns(Texts):
    """The part of the translator that knows regular expressions."""

    def each(self, node: ast.expr, body: Body) -> None:
        if isinstance(node, ast.Call) and self.iterator_maker(node) is re.finditer:
            node = self.as_method_of_pattern(re.finditer, node) or node
        match node:
            case ast.Call(
                func=ast.Attribute(value=pattern, attr="finditer") as method, args=[text], keywords=[]
            ):
                if not self.known(method):
                    node = Held(self.operate(matches, self.value(pattern), self.value(text)))
        super().each(node, body)

    def as_method_of_pattern(self, function: Any, node: ast.Call) -> ast.Call | None:
        """Translate the pattern in a call such as `re.sub(...)`, and return the call of its method.

        Return None, having translated nothing, for any other function or any unusual arguments.
        """
        if function not in _METHODS or has_star(node.args):
            return None
        limit, count = LIMITS.get(function.__name__, (None, 1))  # The others take only the text.
        positional, keywords = list(node.args), {keyword.arg: keyword.value for keyword in node.keywords}
        if not limit and len(positional) == count + 2 and not keywords:
            keywords["flags"] = positional.pop()
        if len(positional) != count + 1 or None in keywords or not keywords.keys() <= {"flags", limit}:
            return None
        flags = self.fixed_value(keywords.pop("flags", ast.Constant(0)))
        if not isinstance(flags, int) or is_debugging(flags):
            return None
        pattern = self.made_once(
            re.compile, ast.Call(node.func, [positional[0], ast.Constant(int(flags))], [])
        )
        if pattern is None:
            remembering = lru_cache(_REMEMBERED_PATTERNS, typed=True)(re.compile)
            operands = [self.value(positional[0]), self.builder.literal(int(flags))]
            pattern = self.builder.operate("", remembering, operands)
        method = ast.Attribute(Held(pattern), function.__name__)
        return ast.Call(method, [*positional[1:], *keywords.values()], [])

    def substitute_results(self, pattern: ast.expr, function: ast.expr, text: ast.expr) -> Register:
        """Translate a call of `sub` that is given a function."""
        compiled, replacement_of = self.value(pattern), self.function_of_one(function)
        whole = self.builder.copy(self.value(text))
        found, replacements = self.operate(matches, compiled, whole), self.native("list_of")

        def append(match: Operand) -> None:
            self.native(".append", replacements, replacement_of(match))

        self.each(Held(found), append)
        return self.operate(replace_matches, whole, found, replacements)


def matches(pattern: re.Pattern[str], text: str) -> list[object]:
    return library.listed(pattern.finditer(text))


def replace_matches(text: str, found: Sequence[re.Match[str]], replacements: Sequence[str]) -> str:
    """Return a text in which each match has been replaced."""
    pieces: list[str] = []
    start = 0
    for match, replacement in zip(found, replacements, strict=True):
        pieces += text[start : match.start()], replacement
        start = match.end()
    return "".join([*pieces, text[start:]])
