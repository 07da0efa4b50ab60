"""The default writer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from mapreduce.formats.jsonable import NoJsonForm, to_json, to_json_lines
from mapreduce.formats.writer import PairBatch, Unwritable, Writer

ESCAPES = {"\\": "\\\\", "\t": "\\t", "\r": "\\r", "\n": "\\n"}
_SPECIAL = re.compile(r"[\\\t\r\n]")


class Text(Writer):
    """Lines of `key<TAB>value` in UTF-8: a string as it is but for escapes, and anything else as JSON."""

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> None:
        for pairs in batches:
            pieces, values = ["", "\t", "", "\n"] * len(pairs), [value for _, value in pairs]
            pieces[::4] = _column([key for key, _ in pairs], is_key=True)
            pieces[2::4] = _column(values, is_key=False)
            for index in [index for index, value in enumerate(values) if value is None]:
                pieces[4 * index + 1] = pieces[4 * index + 2] = ""
            stream.write("".join(pieces).encode(errors="surrogateescape"))


def _column(cells: list[Any], *, is_key: bool) -> list[str]:
    kinds = set(map(type, cells))
    if kinds == {str}:
        text = "".join(cells)
        with suppress(UnicodeEncodeError):
            if not any(char in text for char in ESCAPES):
                text.encode()  # a lone surrogate takes the slow way
                return cells
    elif str not in kinds and (lines := to_json_lines(cells)):
        return lines[:-1].decode().split("\n")
    return [_cell(index, cell, is_key) for index, cell in enumerate(cells)]


def _cell(index: int, cell: Any, is_key: bool) -> str:
    try:
        if not isinstance(cell, str):
            return to_json(cell, is_key=is_key).decode()
        str.encode(cell, errors="surrogateescape")  # fails now, while its place is known
        return _SPECIAL.sub(lambda match: ESCAPES[match[0]], cell)
    except NoJsonForm as error:
        raise Unwritable(index, str(error)) from None
    except UnicodeEncodeError as error:
        raise Unwritable(index, f"{error}; writer=Pickle() can keep it") from None
