"""How pairs travel from one phase to the next.

In mrjob they travel as lines, which are grouped and sorted by their bytes up to the first tab. A wire gives
our steps pairs that group, sort and read back as those lines would.
"""

from collections.abc import Callable, Iterable, Iterator
from json.encoder import encode_basestring_ascii
from typing import Any, Protocol

from mapreduce.compat.mrjob.jsontext import UNCHANGED, dumps, loads, read_back
from mapreduce.config import Pair

Read = Callable[[bytes], Pair]
Write = Callable[[Any, Any], bytes]


class Wire(Protocol):
    """`read` and `write` are those of the script's protocols."""

    def send(self, pairs: Iterable[Pair], write: Write) -> Iterator[Pair]: ...

    def receive(self, key: Any, value: Any, read: Read) -> Pair: ...

    def receive_group(self, key: Any, values: Iterable[Any], read: Read) -> tuple[Any, Iterator[Any]]: ...


class LineWire:
    """For any protocol or command. The value is the whole line."""

    def send(self, pairs: Iterable[Pair], write: Write) -> Iterator[Pair]:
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

    def receive(self, key: bytes, value: bytes, read: Read) -> Pair:
        return read(value.rstrip(b"\r"))

    def receive_group(self, key: bytes, values: Iterable[bytes], read: Read) -> tuple[Any, Iterator[Any]]:
        pairs = (read(line.rstrip(b"\r")) for line in values)
        own_key, first = next(pairs)

        def own_values() -> Iterator[Any]:
            yield first
            yield from (value for _, value in pairs)

        return own_key, own_values()


def keyed(lines: Iterable[bytes]) -> Iterator[Pair]:
    """Lines without their ends, as pairs of a LineWire."""
    return ((line.partition(b"\t")[0], line) for line in lines)


class JsonWire:
    """For JSONProtocol at both ends. The key is its JSON, and the value is as the reader would find it."""

    def send(self, pairs: Iterable[Pair], write: Write) -> Iterator[Pair]:
        try:
            for key, value in pairs:
                yield (
                    encode_basestring_ascii(key) if type(key) is str else dumps(key),
                    value if type(value) in UNCHANGED else read_back(value),
                )
        except Exception as error:
            _note_yield(error, pairs)
            raise

    def receive(self, key: str, value: Any, read: Read) -> Pair:
        return loads(key), value

    def receive_group(self, key: str, values: Iterable[Any], read: Read) -> tuple[Any, Iterator[Any]]:
        return loads(key), iter(values)


class SortedJsonWire:
    """The value is its JSON too, since that is what SORT_VALUES compares."""

    def send(self, pairs: Iterable[Pair], write: Write) -> Iterator[Pair]:
        try:
            for key, value in pairs:
                yield dumps(key), dumps(value)
        except Exception as error:
            _note_yield(error, pairs)
            raise

    def receive(self, key: str, value: str, read: Read) -> Pair:
        return loads(key), loads(value)

    def receive_group(self, key: str, values: Iterable[str], read: Read) -> tuple[Any, Iterator[Any]]:
        return loads(key), map(loads, values)


def _note_yield(error: Exception, pairs: object) -> None:
    """A generator that is only paused is in no traceback, but it is where the bad pair came from."""
    if frame := getattr(pairs, "gi_frame", None):
        code = frame.f_code
        error.add_note(f'It was yielded in {code.co_name}, at "{code.co_filename}", line {frame.f_lineno}.')
