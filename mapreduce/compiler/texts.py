"""Does at translation what some calls would do to the same texts for every record."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from string import Formatter
from typing import Any, NamedTuple

from mapreduce.analysis.syntax import MISSING
from mapreduce.compiler.expressions import has_star, literal_in
from mapreduce.compiler.loops import Loops
from mapreduce.compiler.program import Register


class Field(NamedTuple):
    """A place for an argument in the template of `str.format`."""

    argument: int  # its position among all the arguments, with the keywords last
    spec: str


class Texts(Loops):
    """The part of the translator that knows templates, and the tables of `translate`."""

    def fixed_value(self, node: ast.expr) -> Any:
        """Return the text, pattern or flags that an expression always gives, and otherwise MISSING."""
        known = self.known(node)
        if known and type(known.value) in (str, int, re.Pattern, re.RegexFlag):
            return self.fixed(known)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            left, right = self.fixed_value(node.left), self.fixed_value(node.right)
            return left | right if isinstance(left, int) and isinstance(right, int) else MISSING
        return literal_in(node)

    def made_once(self, function: Any, node: ast.Call) -> Register | None:
        """Return a constant for a call of `re.compile` or `str.maketrans` whose arguments are fixed."""
        if function not in (re.compile, str.maketrans) or node.keywords:
            return None
        arguments = [self.fixed_value(argument) for argument in node.args]
        if MISSING not in arguments and not any(map(is_debugging, arguments)):
            with suppress(re.error, TypeError, ValueError):  # The real function will raise it.
                return self.builder.constant(function(*arguments))
        return None

    def fields_in(self, template: ast.expr, call: ast.Call) -> list[str | Field] | None:
        """Return the parts of the template in a call of `format`, if it is fixed and has simple fields."""
        text, keywords = self.fixed_value(template), [keyword.arg for keyword in call.keywords]
        if type(text) is not str or has_star(call.args):
            return None
        try:
            parsed = list(Formatter().parse(text))
        except ValueError:
            return None
        positions = {str(position): position for position in range(len(call.args))}
        unnamed = iter(range(len(call.args)))
        if any(name == "" for _, name, _, _ in parsed):  # Python refuses a mixture of the two ways.
            positions = {}
        positions |= {name: len(call.args) + place for place, name in enumerate(keywords) if name}
        parts: list[str | Field] = []
        for literal, name, spec, conversion in parsed:
            parts += [literal] if literal else []
            if name is not None and spec is not None:
                position = positions.get(name) if name else next(unnamed, None)
                if position is None or conversion or "{" in spec:
                    return None
                parts.append(Field(position, spec))
        return parts

    def formatted(self, parts: Sequence[str | Field], arguments: Sequence[Register]) -> Register:
        """Translate a call of `str.format` as the f-string that it amounts to."""
        literal = self.builder.literal
        shown = [
            literal(part)
            if isinstance(part, str)
            else self.operate(format, arguments[part.argument], literal(part.spec))
            for part in parts
        ]
        return self.native("concat", *shown)


def is_debugging(flags: object) -> bool:
    """Return whether these are flags with which compiling a pattern prints."""
    return isinstance(flags, int) and bool(flags & re.DEBUG)
