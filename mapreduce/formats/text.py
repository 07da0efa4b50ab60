"""The default writer."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from mapreduce.formats.jsonable import NoJsonForm, all_to_json, to_json
from mapreduce.formats.writer import Pairs, Unwritable, Writer

ESCAPES = {"\\": "\\\\", "\t": "\\t", "\r": "\\r", "\n": "\\n"}
_SPECIAL = re.compile(r"[\\\t\r\n]")


class Text(Writer):
    """Lines of `key<TAB>value` in UTF-8: a string as it is but for escapes, and anything else as JSON."""

    def write_batches(self, batches: Iterator[Pairs], stream: BinaryIO) -> None:
        for pairs in batches:
            keys, values = zip(*pairs, strict=True)
            cells = zip(_column(keys, is_key=True), _column(values, is_key=False), strict=True)
            if type(None) in map(type, values):
                lines = [row[0] if value is None else b"\t".join(row) for row, value in zip(cells, values)]  # noqa: B905
            else:
                lines = list(map(b"\t".join, cells))
            stream.write(b"\n".join([*lines, b""]))


def _column(cells: Sequence[Any], *, is_key: bool) -> list[bytes]:
    kinds = set(map(type, cells))
    if kinds == {str}:
        text = "\n".join(cells)
        if text.count("\n") == len(cells) - 1 and not any(char in text for char in "\\\t\r"):
            try:
                return text.encode().split(b"\n")
            except UnicodeEncodeError:
                pass
    elif str not in kinds and (encoded := all_to_json(cells)):
        return encoded
    return [_cell(index, cell, is_key) for index, cell in enumerate(cells)]


def _cell(index: int, cell: Any, is_key: bool) -> bytes:
    try:
        if isinstance(cell, str):
            return _SPECIAL.sub(lambda match: ESCAPES[match[0]], cell).encode(errors="surrogateescape")
        return to_json(cell, is_key=is_key)
    except NoJsonForm as error:
        raise Unwritable(index, str(error)) from None
    except UnicodeEncodeError as error:
        raise Unwritable(index, f"{error}; writer=Pickle() can keep it") from None
