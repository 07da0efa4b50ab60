"""What any bytes may do to the evaluator, the folds, the JSON scanner and the Arrow code."""

import functools
import json
import math
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, product
from typing import Any

from mapreduce.core import native
from mapreduce.core.errors import BadPair, DamagedFrame
from mapreduce.core.leaves.arrow import ArrowColumn, ArrowPairs, arrow_lines
from mapreduce.core.leaves.columns import ColumnBuilder
from mapreduce.reducers import Aggregate, Count, Distinct, Max, Mean, Min, Quantiles, Sum, Top
from tests.fuzz.targets import is_small
from tests.support import corners
from tests.support.evaluator import (
    PLENTY,
    Runner,
    arrow_cells_as_objects,
    assert_alike,
    frame_as_objects,
    json_lines_as_objects,
    module_of,
    shown,
)
from tests.support.operations import OPERATIONS, mapper_of
from tests.support.patterns import USES, compare_with_re

UNREADABLE = (DamagedFrame, UnicodeDecodeError, TypeError)  # A damaged dict may have a list for a key.
_GROWS_WITH_AN_OPERAND = re.compile(r"\*|<<|round\(a, b|list\(range")
REDUCERS = [
    Sum(),
    Mean(),
    Count(),
    Min(),
    Max(),
    Distinct(),
    Top(2),
    Quantiles(0, 0.5, 1),
    Sum("a"),
    Top(3, by=0),
]
REDUCERS.append(Aggregate(total=Sum(), least=Min(), different=Distinct()))


def operations(data: bytes) -> None:
    """The first two bytes pick an operation, and the rest are its operands. Both ways must agree."""
    try:
        operands = native.decode_value(data[2:])
    except UNREADABLE:
        return
    if type(operands) is not tuple or len(operands) != 3:
        return
    operation, _ = OPERATIONS[int.from_bytes(data[:2], "little") % len(OPERATIONS)]
    if _GROWS_WITH_AN_OPERAND.search(operation) and _would_be_huge(operation, operands):
        return
    source = "frame" if data[1] & 0x80 else "objects"
    expected, found = (runner.run([(0, operands)], source, "frame") for runner in _runners(operation))
    # A NaN's address decides its place in a set, and the C compiler decides which of two a sum passes on.
    if "nan" not in ascii(operands).lower():
        assert_alike(expected, found, f"{operation} of {operands!a}")


@functools.cache
def _runners(operation: str) -> list[Runner]:
    with module_of(mapper_of(operation)) as fresh:
        return [Runner(fresh()["code"], is_compiled=way) for way in (False, True)]


def _would_be_huge(operation: str, operands: tuple[Any, ...]) -> bool:
    if operation == "a * b" and all(isinstance(each, int | float) for each in operands[:2]):
        return False
    sizes = operands if operation in ("a * b", "list(range(a, b, c))") else operands[1:]
    return any(type(each) is int and abs(each) > 300 for each in sizes)


def patterns(data: bytes) -> None:
    """The bytes are a pattern, a template and a text, with zeros between. Both ways must agree."""
    try:
        source, template, text = data.decode(errors="surrogatepass").split("\0")
        with warnings.catch_warnings(action="error"):
            pattern = re.compile(source[:40])
            pattern.sub(template[:20], "")
    except (ValueError, IndexError, OverflowError, re.error, Warning):
        return
    if not re.search(r"\d\d", source):  # Large counts and long texts can take `re` too long.
        compare_with_re([(use, (pattern, text[:6], template[:20], 0)) for use in range(USES)])


def frames(data: bytes) -> None:
    """Whatever pairs the evaluator finds in a frame, `read_pairs` finds too."""
    with suppress(*UNREADABLE):
        found = frame_as_objects(data)
        assert not found or shown(found) == shown(native.read_pairs(data))


def folds(data: bytes) -> None:
    """The first byte picks a reducer. The second says whether the frame that follows has values or states."""
    if len(data) < 2 or not is_small(frame := data[2:]):
        return
    reducer = REDUCERS[data[0] % len(REDUCERS)]
    if data[1] & 1:
        with suppress(Exception):  # States that no fold wrote may give any error, but must do no harm.
            _results(reducer, [frame])
        return
    try:
        results = _results(reducer, folded(reducer, frame))
    except (*UNREADABLE, BadPair, ValueError, OverflowError):
        return
    if repr(reducer) not in _DEFINITIONS:
        return
    with suppress(*UNREADABLE):  # A count passes over a value without reading it.
        pairs = native.read_pairs(frame)
        if all(type(key) is str and type(value) is int for key, value in pairs):
            define = _DEFINITIONS[repr(reducer)]
            for key, result in results:
                assert result == define([value for its_key, value in pairs if its_key == key])


_DEFINITIONS = {
    "Sum()": sum,
    "Count()": len,
    "Min()": min,
    "Max()": max,
    "Distinct()": lambda all: len(set(all)),
}


def _results(reducer: Any, states: list[bytes]) -> list[tuple[Any, Any]]:
    table = native.Table()
    for frame in states:
        table.add(frame)
    return list(islice(native.Results(table.in_order(), reducer.folds(), reducer.names()), 300))


def folded(reducer: Any, frame: bytes) -> list[bytes]:
    folder, writer = native.Folder(reducer.folds(), PLENTY), native.Writer(1, 0)
    folder.add_frame(frame)
    while folder.drain(writer):
        pass
    return [states for _, states in writer.take(everything=True)]


def json_lines(data: bytes) -> None:
    """Whatever the scanners accept, `json.loads` reads alike. The first byte picks the wanted fields."""
    lines = data[1:].replace(b"\r", b" ") + b"\n"
    fields = [None, {"a"}, {"a", "b", "é", "a long name of a field"}][sum(data[:1]) % 3]
    found = json_lines_as_objects(lines, fields)
    if found:
        expected = [json.loads(line) for line in lines.decode().split("\n")[:-1]]
        assert shown([_only(fields, row) for row in found]) == shown([_only(fields, row) for row in expected])
    builder = ColumnBuilder([(b"a", int, -1, b"null"), (b"b", float, -1, b"null"), (b"z", str, -1, b"null")])
    text = lines.decode(errors="surrogateescape")
    if count := builder.add_json(text, exhaustive=fields is None):
        rows = [json.loads(line) for line in text.split("\n")[:-1]]
        (_, (*_, integers)), *_ = builder.take()
        assert count == len(rows)
        assert memoryview(integers).cast("q").tolist() == [row.get("a") or 0 for row in rows]


def _only(fields: set[str] | None, row: Any) -> Any:
    return (
        {name: row[name] for name in sorted(fields) if name in row} if fields and type(row) is dict else row
    )


def arrow(data: bytes) -> None:
    """Four bytes give an array's type, offset, length and buffers' sizes. None is read past its end."""
    if len(data) < 4:
        return
    kind, layout = [(int, "l"), (float, "g"), (bool, "b"), (str, "u"), (bytes, "i"), (object, "l")][
        data[0] % 6
    ]
    start, rows, cut = data[1] & 3, data[1] >> 2 & 15, 6 + data[2]
    valid, offsets, cells = data[4:6] if data[3] & 1 else None, data[6:cut], data[cut:]
    with suppress(ValueError, DamagedFrame):  # Its callers have had Arrow validate the array.
        arrow_cells_as_objects(layout, start, rows, valid, cells, offsets)
    with suppress(ValueError, IndexError, BadPair):
        column = ArrowColumn(kind, start, valid, offsets, cells, [None, "a", (1.5,)])
        arrow_lines(rows, [column], [b"", b"\n"], bytes(range(4)) * 128, lambda cell: ascii(cell).encode())
    with suppress(ValueError, IndexError, BadPair):
        column = ArrowColumn(kind, start, valid, offsets, cells, [None, "a", (1.5,)])
        out, again = (native.Framer(PLENTY, PLENTY, keyed=True) for _ in range(2))
        pairs = ArrowPairs(
            out, rows, [column], {"v": column}, is_tuple=bool(data[3] & 2), is_dict=bool(data[3] & 4)
        )
        while pairs.run():
            pass
        again.add_pairs(native.read_pairs(frame := out.take()))
        # A key may travel beside its form where it need not, so the frames themselves can differ.
        alone, together = native.Table(), native.Table()
        alone.add(frame), together.add(frame), together.add(remade := again.take())
        assert len(together) == len(alone)
        assert repr(native.read_pairs(remade)) == repr(native.read_pairs(frame))


TARGETS: dict[str, Callable[[bytes], None]] = {
    "evaluator": operations,
    "patterns": patterns,
    "frames": frames,
    "folds": folds,
    "json": json_lines,
    "arrow": arrow,
}


def samples(target: str) -> list[bytes]:
    """Sound inputs, for a search to start from."""
    if target == "evaluator":
        return [
            bytes([number & 0xFF, number >> 8]) + native.encode_value((*operands, None, None)[:3])
            for number, (_, pools) in enumerate(OPERATIONS)
            for operands in product(*(pool[len(pool) // 3 :: len(pool) // 2 + 1] for pool in pools))
        ]
    if target == "patterns":
        sources = [r"(\w+) (?P<x>[^a]*?)$", r"(?i)\b(?:a|é.){1,2}(b)?", r"(?<!a)(\s*)(?=b|\Z)"]
        return [f"{source}\0\\1-\0aé b\nb".encode() for source in sources]
    if target == "json":
        rows = [
            '{"a":1,"b":-0.5e1,"z":"é\\n\\ud83d\\ude00"}\n{"a":2,"b":1.0,"z":""}',
            '{"é":[{"a":null},true],"a":3}',
        ]
        return [
            bytes([fields]) + text.encode(errors="replace")
            for text in rows + corners.JSONS[-30:-3]
            for fields in range(3)
        ]
    if target == "arrow":
        offsets = b"".join(end.to_bytes(4, "little") for end in (0, 1, 3, 16))
        cells = [b"a\xc3\xa9a longer\0text" + bytes(8), bytes([1, *[0] * 7]) * 3]
        return [
            bytes([kind, 12, 16, options, 5, 0]) + offsets + each
            for kind in range(6)
            for options in (0, 7)
            for each in cells
        ]
    values = [
        [1, -(2**63), 2**63 - 1, 1],
        [0.5, 1e308, -math.inf, 2],
        ["b", "é", ""],
        [{"a": 1}, {"a": None}],
        [(1, [2.0])],
    ]
    sound = []
    for each in values:
        framer = native.Framer(PLENTY, PLENTY, keyed=target == "folds")
        framer.add_pairs((key, value) for key in "kl" for value in each)
        sound.append(framer.take())
    if target == "frames":
        return sound
    found = []
    for (number, reducer), frame in product(enumerate(REDUCERS), sound):
        found.append(bytes([number, 0]) + frame)
        with suppress(BadPair, TypeError, ValueError):
            found += [bytes([number, 1]) + states for states in folded(reducer, frame)]
    return found
