"""Encodes the pairs that travel from one of a script's mappers, combiners or reducers to the next.

In mrjob they travel as lines, which are grouped and sorted by their bytes up to the first tab. A wire is an
encoding that gives our steps pairs which group, sort and read back as those lines would. A trip is the object
that sends and receives pairs on one wire.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain
from typing import Any

import msgspec

from mapreduce.compat.mrjob.api.protocol import json_text
from mapreduce.config import Pair
from mapreduce.core.leaves.mrjob import JsonTrip

Read = Callable[[bytes], Pair]
Write = Callable[[Any, Any], bytes]


class Wire(Enum):
    """Names an encoding for pairs on their way between two of the script's functions or commands."""

    LINES = auto()  # for any protocol or command
    JSON = auto()  # for JSONProtocol at both ends, with no line in between
    JSON_TEXT = auto()  # the same with values as their JSON, which is what SORT_VALUES compares

    def open(self, read: Read, write: Write) -> "LineTrip | JsonTrip":
        """Return what sends and receives pairs on this wire, given the script's protocol functions."""
        if self is Wire.LINES:
            return LineTrip(read, write)
        quick_loads = msgspec.json.Decoder().decode  # It refuses NaN, infinity and lone surrogates.
        return JsonTrip(json_text, json.loads, quick_loads, _note_yield, as_text=self is Wire.JSON_TEXT)


@dataclass
class LineTrip:
    """Sends each pair as its line, under the bytes before that line's first tab."""

    read: Read
    write: Write

    def send(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """Yield the script's pairs as they travel. One whose line holds a line end becomes several."""
        write = self.write
        try:
            for key, value in pairs:
                line = write(key, value)
                if not isinstance(line, bytes):
                    raise TypeError(f"a protocol must write bytes, not {line!r:.100}")
                if b"\n" in line:
                    yield from keyed(line.split(b"\n"))
                else:
                    yield line.partition(b"\t")[0], line
        except Exception as error:
            _note_yield(error, pairs)
            raise

    def receive(self, key: bytes, line: bytes) -> Pair:
        """Return the script's pair for one that has travelled."""
        return self.read(line.rstrip(b"\r"))

    def receive_group(self, key: bytes, lines: Iterable[bytes]) -> tuple[Any, Iterator[Any]]:
        """Return the key and the values that the script's reducer gets for a group of lines."""
        pairs = (self.read(line.rstrip(b"\r")) for line in lines)
        own_key, first = next(pairs)
        return own_key, chain([first], (value for _, value in pairs))


def keyed(lines: Iterable[bytes]) -> Iterator[Pair]:
    """Yield each line, which has no end, as the pair that it travels as."""
    return ((line.partition(b"\t")[0], line) for line in lines)


def _note_yield(error: Exception, pairs: object) -> None:
    """Add to an error where its bad pair came from, since a paused generator is in no traceback."""
    if frame := getattr(pairs, "gi_frame", None):
        code = frame.f_code
        error.add_note(f'It was yielded in {code.co_name}, at "{code.co_filename}", line {frame.f_lineno}.')
    elif not hasattr(pairs, "gi_frame"):
        error.add_note(
            "The function returned a value, which is taken for a list of pairs. Did you mean yield?"
        )
