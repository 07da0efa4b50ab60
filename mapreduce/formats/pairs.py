"""`Pairs`, which reads what the default writer wrote."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from mapreduce.formats.base.reader import Batch, LineReader, parsed_lines
from mapreduce.formats.streams.source import Source
from mapreduce.formats.text import ESCAPES

_UNESCAPES = {escape: char for char, escape in ESCAPES.items()}
_ESCAPE = re.compile("|".join(map(re.escape, _UNESCAPES)))


class Pairs(LineReader):
    """Reads lines of `key<TAB>value`. The text cannot tell 12 from "12", so each side is given a type.

    `str` is the text itself. Any other type, such as `tuple[str, int]`, is read from JSON.
    """

    def __init__(self, *, key: Any = str, value: Any = Any) -> None:
        self.key, self.value = key, value

    def batches(self, source: Source) -> Iterator[Batch]:
        key_of, value_of = _parser(self.key, "key"), _parser(self.value, "value")

        def parse(line: str) -> tuple[Any, Any]:
            key, tab, value = line.partition("\t")
            return key_of(key), (value_of(value) if tab else None)

        for first, lines in source.lines():
            yield from parsed_lines(source, enumerate(lines, first), parse)


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text
    return _ESCAPE.sub(lambda match: _UNESCAPES[match[0]], text)


def _parser(kind: Any, side: str) -> Callable[[str], Any]:
    """Return the function that reads a text as this type. `side` is "key" or "value", for its errors."""
    if kind is str:
        return _unescaped
    decode = msgspec.json.Decoder(kind).decode

    def parse(text: str) -> Any:
        try:
            return decode(text)
        except ValueError:
            pass
        try:
            return msgspec.convert(json.loads(text), kind)  # This also reads NaN and Infinity.
        except json.JSONDecodeError:
            raise ValueError(f"The {side} is not JSON. If it is text, use Pairs({side}=str).") from None

    return parse
