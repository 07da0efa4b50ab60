"""Parsers for the usual text formats of a graph. Set one as a program's `parse`."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mapreduce.core.native import encode_key

Parsed = tuple[Any, Any, Any]  # id, value, edges
_IS_HEADER = "this reads as a header; put a # before it"
# The first two columns of well-known headers, which are refused on any line.
_HEADERS = {"source": "target", "Source": "Target", "src": "dst", "FromNodeId": "ToNodeId"}
# The usual names of columns. One may be an id, but a first line that begins with two is most likely a header.
_COLUMN = re.compile(
    r"(?i)((from|to|source|src|target|tgt|dst|dest|destination|origin|parent|child|follower|followee|sender"
    r"|receiver|recipient|node|vertex|id|user|name|value|neighbou?r|edge|link)s?[\W_]*[12ab]?){1,3}"
)
_QUOTED = r'"((?:[^"]|"")+)"'
_WORD = re.compile(rf"{_QUOTED}(?!\S)|(\S+)")
_QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|(?<!\S)#(?!\S).*")
# A number that is not whole, or the dict of an edge's data that NetworkX writes.
_WEIGHT = re.compile(r"[-+]?(\d*\.\d+([eE][-+]?\d+)?|\d+\.|\d+[eE][-+]\d+)|\{('.*|\})")
_OTHER_SEPARATOR = re.compile(r"\t|[,;]\S")  # With a space after its comma, `Paris, France` is one name.


@dataclass(frozen=True, kw_only=True)
class Fields:
    """The base of the parsers. It cuts a line into fields, and refuses what is probably a mistake."""

    ids: Callable[[str], Any] = str
    directed: bool = True
    separator: str | None = None  # None and " " stand for any white space

    def __post_init__(self) -> None:
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError(f"separator must be one character, not {self.separator!r}")

    def refuse_header(self, line: str) -> None:
        """Raise ValueError if a file's first line reads as the names of columns."""
        names = self._split(line)[:2]
        if len(names) == 2 and all(map(_COLUMN.fullmatch, names)):
            raise ValueError(f"{_IS_HEADER}, or if it is data, an empty line above it")

    def of_pair(self, source: Any, targets: Any) -> list[Parsed]:
        """Return the vertices for a pair from an earlier step, whose key is an id.

        Its value is another id, a list or set of them, a dict of id to weight, or None.
        """
        if getattr(self, "value", None):
            raise TypeError(
                "a step's pair has no place for a vertex's value: write a parse() that takes the pair"
            )
        if isinstance(targets, set | frozenset):
            targets = sorted(targets, key=encode_key)  # Otherwise the order of messages would vary.
        elif not isinstance(targets, list | dict):
            targets = [] if targets is None else [targets]
        ids = _unchanged if self.ids is str else self.ids  # By default a pair's ids keep their type.
        source = ids(source)
        edges: Any = list(map(ids, targets))
        weighted = isinstance(targets, dict)
        if weighted:
            edges = dict(zip(edges, targets.values(), strict=True))
        parsed = [(source, None, edges)]
        if not self.directed:
            for target in edges:
                if target != source:
                    back = {source: edges[target]} if weighted else [source]
                    parsed.append((target, None, back))
        return parsed

    def _split(self, line: str) -> list[str]:
        """Return a line's fields. A comment or an empty line has none."""
        if "#" in line or "%" in line:
            line = _without_comment(line)
        if self.separator is None or self.separator == " ":
            fields = _words(line) if '"' in line else line.split()
        else:
            fields = _cells(line, self.separator)
        if not fields:
            return fields
        if self.separator is None and ("," in line or ";" in line or fields[0][-1] == ":"):
            raise ValueError(
                "fields are divided by white space, so the punctuation here would become part of an id. "
                f'If that is meant, use {type(self).__name__}(separator=" "); if not, give the real separator'
            )
        if fields[0] in _HEADERS and fields[1:2] == [_HEADERS[fields[0]]]:
            raise ValueError(_IS_HEADER)
        return fields


def _unchanged(vertex_id: Any) -> Any:
    return vertex_id


def _without_comment(line: str) -> str:
    """Return a line up to a `#` that stands alone outside quotes, or nothing if it is all comment."""
    first = line.split(None, 1)[0]
    if first == "%%MatrixMarket":
        raise ValueError("this is a Matrix Market file; put a # before its % lines and its line of sizes")
    if first[0] == "#" or first == "%":
        return ""
    return _QUOTED_OR_COMMENT.sub(r"\1", line)


def _words(line: str) -> list[str]:
    """Split a line at white space, except inside double quotes."""
    return [bare or quoted.replace('""', '"') for quoted, bare in _WORD.findall(line)]


def _cells(line: str, separator: str) -> list[str]:
    """Split a line at the separator, with quotes as in CSV."""
    if '"' in line:
        try:
            (row,) = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
        except csv.Error:
            raise ValueError(
                f"a quoted field must end on its line, just before a {separator!r} or the line's end"
            ) from None
    else:
        row = line.split(separator)
    cells = _without_padding([cell.strip() for cell in row])
    # A line that did not divide may have another separator, or be the `sep=;` with which Excel names one.
    if len(cells) == 1 and line.lstrip()[0] != '"':
        if cells[0].startswith("sep="):
            raise ValueError(_IS_HEADER)
        if other := _OTHER_SEPARATOR.search(cells[0]):
            raise ValueError(
                f"this line seems to be divided by {other[0][0]!r}, but the separator is {separator!r}. "
                "If it is one id, put it in double quotes"
            )
    return cells


def _without_padding(fields: list[str]) -> list[str]:
    """Return the fields without the empty ones at the end, with which a spreadsheet pads short rows."""
    while fields and not fields[-1]:
        fields.pop()
    if not all(fields):
        raise ValueError(f"field {fields.index('') + 1} is empty")
    return fields


def _refuse_weight(fields: list[str], line: str) -> None:
    """Raise ValueError for a weight that follows the target, at once or after a time or a label."""
    for field in fields[2], fields[-1]:
        # If the line's own id looks like a weight too, then that is how these ids look.
        is_like_a_weight = _WEIGHT.fullmatch(field) and not _WEIGHT.fullmatch(fields[0])
        if is_like_a_weight and f'"{field}"' not in line:
            raise ValueError(
                f"{field} reads as a weight, but would become a vertex. For lines of `source target weight`, "
                "use parse=EdgeList(weight=float). If it is an id, put it in double quotes"
            )


@dataclass(frozen=True, kw_only=True)
class AdjacencyList(Fields):
    """Parses lines of `id neighbour ...`, or with `value` of `id value neighbour ...`."""

    value: Callable[[str], Any] | None = None

    def __call__(self, line: str) -> list[Parsed]:
        if not (fields := self._split(line)):
            return []
        # A weight always has some punctuation, so most lines are spared the closer look.
        if len(fields) > 2 and not (fields[2] + fields[-1]).isalnum() and self.ids is str and not self.value:
            _refuse_weight(fields, line)
        vertex_id, value = self.ids(fields.pop(0)), None
        if self.value:
            if not fields:
                raise ValueError("expected a value after the id")
            value = self.value(fields.pop(0))
        edges = fields if self.ids is str else list(map(self.ids, fields))
        parsed = [(vertex_id, value, edges)]
        if not self.directed:
            parsed += [(neighbour, None, [vertex_id]) for neighbour in edges if neighbour != vertex_id]
        return parsed


@dataclass(frozen=True, kw_only=True)
class EdgeList(Fields):
    """Parses lines of `source target`, or with `weight` of `source target [weight]`.

    An id alone is a vertex.
    """

    weight: Callable[[str], Any] | None = None

    def __call__(self, line: str) -> list[Parsed]:
        match self._split(line):
            case []:
                return []
            case [alone]:
                return [(self.ids(alone), None, ())]
            case [source, target]:
                weight = 1
            case [source, target, text] if self.weight:
                weight = self.weight(text)
            case fields:
                wanted = (
                    "`source target weight`" if self.weight else "`source target` (weight= reads a third)"
                )
                raise ValueError(f"expected {wanted}, but found {len(fields)} fields")
        source, target = self.ids(source), self.ids(target)
        one_way = self.directed or source == target
        ends = [(source, target)] if one_way else [(source, target), (target, source)]
        return [(start, None, {end: weight} if self.weight else (end,)) for start, end in ends]
