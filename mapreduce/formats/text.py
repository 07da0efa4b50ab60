"""`Text`, the default writer."""

import re
from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from mapreduce.core.leaves.text import text_lines
from mapreduce.formats.base.writer import PairBatch, Unwritable, Writer
from mapreduce.formats.values.jsonable import NoJsonForm, native_to_json_lines, record_fields, to_json

if TYPE_CHECKING:
    from mapreduce.core.leaves.evaluator import Speller

ESCAPES = {"\\": "\\\\", "\t": "\\t", "\r": "\\r", "\n": "\\n"}
_SPECIAL = re.compile(r"[\\\t\r\n]")


class Text(Writer):
    """Writes lines of `key<TAB>value` in UTF-8: a string as it is but for escapes, and all else as JSON."""

    _copies_lines = False

    def copying_lines(self) -> "Text":
        """Return a copy that writes a string key whose value is None as a whole line, without escapes."""
        writer = copy(self)
        writer._copies_lines = True
        return writer

    def extension_like(self, *, of_lines: bool) -> str:
        """Return the extension of an output under `like_input`, or "" if it keeps its input's."""
        return self.part_extension or ("" if of_lines else ".txt")

    def speller(self, first: tuple[Any, Any]) -> "Speller | None":
        from mapreduce.core.leaves.evaluator import Speller

        if type(self) is not Text:
            return None
        gaps = [b"", b"\t", b"\n"]
        return Speller("text", gaps, to_json, record_fields, order=[0, 1], copies_lines=self._copies_lines)

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> None:
        for pairs in batches:
            text = text_lines(pairs, native_to_json_lines, partial(_unusual_cell, pairs))
            if self._copies_lines and b"\\" in text:
                text = _with_whole_lines(text, pairs)
            stream.write(text)


def _with_whole_lines(text: bytes, pairs: PairBatch) -> bytes:
    """Take the escapes out of each line whose pair is a string key with the value None."""
    lines = text.split(b"\n")
    for index, (key, value) in enumerate(pairs):
        if value is None and isinstance(key, str):
            lines[index] = str.encode(key, errors="surrogateescape")
    return b"\n".join(lines)


def _unusual_cell(pairs: PairBatch, index: int, is_key: bool) -> bytes:
    """Return the text of a key or value that the core cannot write itself, or raise Unwritable."""
    key, value = pairs[index]
    cell = key if is_key else value
    try:
        if not isinstance(cell, str):
            return to_json(cell, is_key=is_key)
        return str.encode(_SPECIAL.sub(lambda match: ESCAPES[match[0]], cell), errors="surrogateescape")
    except NoJsonForm as error:
        raise Unwritable(index, str(error)) from None
    except UnicodeEncodeError as error:
        raise Unwritable(index, f"{error}; writer=Pickle() can keep it") from None
