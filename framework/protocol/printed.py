"""The end of what a job's tasks printed, in bounded memory.

Log records travel among the text, each as one line of JSON after a record separator, as in RFC 7464.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

LIVE_BYTES = 8 << 20
KEPT_BYTES = 64 << 10
SEPARATOR = b"\x1e"
_RECORD = re.compile(rb'(\x1e\{"log": [^\x1e\n]*\n)')

LogFields = dict[str, Any]  # the attributes of a logging.LogRecord


def encode_record(record: LogFields) -> bytes:
    return SEPARATOR + json.dumps({"log": record}, default=str, skipkeys=True).encode() + b"\n"


def split_records(output: bytes) -> Iterator[bytes | LogFields]:
    for index, piece in enumerate(_RECORD.split(output)):
        decoded = piece
        with suppress(ValueError):  # two processes of one task wrote at once
            decoded = json.loads(piece[1:])["log"] if index % 2 else piece
        yield decoded


def as_text(output: bytes) -> bytes:
    """With records in logging's basic format."""
    return b"".join(piece if isinstance(piece, bytes) else _line(piece) for piece in split_records(output))


def _line(record: LogFields) -> bytes:
    lines = "{levelname}:{name}:{msg}".format_map(record), record["exc_text"], record["stack_info"]
    return "".join(f"{line}\n" for line in lines if line).encode(errors="backslashreplace")


class Tail:
    def __init__(self) -> None:
        self._data = bytearray()
        self.cursor = 0  # bytes ever added

    def add(self, output: bytes) -> None:
        self._data += output
        self.cursor += len(output)
        del self._data[:-LIVE_BYTES]

    def since(self, cursor: int) -> bytes:
        # A cursor from another master may lie ahead of this one.
        wanted = self.cursor - cursor if cursor <= self.cursor else self.cursor
        if wanted > len(self._data):
            return f"[{wanted - len(self._data):,} bytes of task output not kept]\n".encode() + self._data
        return bytes(self._data[len(self._data) - wanted :])

    def kept(self) -> bytes:
        """What goes into the job's history."""
        return as_text(bytes(self._data[-16 * KEPT_BYTES :]))[-KEPT_BYTES:]  # records shrink as text
