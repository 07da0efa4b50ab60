"""Encodes what a job's tasks print and log, and holds the latest of it in bounded memory.

Log records travel among the text, each as one line of JSON after a record separator, as in RFC 7464.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

LIVE_BYTES = 8 << 20
HISTORY_BYTES = 64 << 10
SEPARATOR = b"\x1e"
_RECORD = re.compile(rb'(\x1e\{"log": [^\x1e\n]*\n)')

LogFields = dict[str, Any]  # the attributes of a logging.LogRecord


def encode_record(record: LogFields) -> bytes:
    """Return a log record as a line that can travel among printed text."""
    return SEPARATOR + json.dumps({"log": record}, default=str, skipkeys=True).encode() + b"\n"


def split_records(output: bytes) -> Iterator[bytes | LogFields]:
    """Yield the stretches of text in some output, and between them its log records."""
    for index, piece in enumerate(_RECORD.split(output)):
        decoded = piece
        if index % 2:  # The split leaves text at the even places, and records at the odd ones.
            with suppress(ValueError):  # Two processes of one task may have written at once.
                decoded = json.loads(piece[1:])["log"]
        yield decoded


def as_text(output: bytes) -> bytes:
    """Return the output with its log records in logging's basic format."""
    return b"".join(piece if isinstance(piece, bytes) else _line(piece) for piece in split_records(output))


def _line(record: LogFields) -> bytes:
    """Return a log record as text, with its traceback and stack if it has them."""
    lines = "{levelname}:{name}:{msg}".format_map(record), record["exc_text"], record["stack_info"]
    return "".join(f"{line}\n" for line in lines if line).encode(errors="backslashreplace")


class Tail:
    """Holds the last LIVE_BYTES of what a job's tasks have printed."""

    def __init__(self) -> None:
        self._data = bytearray()
        self.cursor = 0  # bytes ever added

    def add(self, output: bytes) -> None:
        """Append output, and let go of the oldest."""
        self._data += output
        self.cursor += len(output)
        del self._data[:-LIVE_BYTES]

    def since(self, cursor: int) -> bytes:
        """Return what was added after `cursor`. If some of that is gone, a line says how much."""
        # A cursor from another master may lie ahead of this one.
        wanted = self.cursor - cursor if cursor <= self.cursor else self.cursor
        if wanted > len(self._data):
            return f"[{wanted - len(self._data):,} bytes of task output not kept]\n".encode() + self._data
        return bytes(self._data[len(self._data) - wanted :])

    def for_history(self) -> bytes:
        """Return the end of the output as plain text, for the job's history."""
        # More is taken at first, since log records shrink when they become text.
        return as_text(bytes(self._data[-16 * HISTORY_BYTES :]))[-HISTORY_BYTES:]
