"""`mrjob.protocol`: how a pair becomes a line of bytes, and back.

Each protocol has `write(key, value)`, which returns a line without its end, and `read(line)`, which returns
the pair.
"""

import json
import pickle
from collections.abc import Callable
from importlib import import_module
from json.encoder import c_make_encoder, encode_basestring_ascii  # type: ignore[attr-defined]
from typing import Any, NoReturn

from mapreduce.compat.mrjob.api.py2 import to_unicode
from mapreduce.compat.mrjob.api.util import safeeval


def _refuse(value: object) -> NoReturn:
    """Raise the error for a value that JSON cannot hold."""
    raise TypeError(
        f"Object of type {type(value).__name__} is not JSON serializable. "
        "Convert it, or choose another protocol, such as PickleProtocol."
    )


# Its arguments are those that `json.dumps` gives by default, but for the check for circular references.
_json_pieces = c_make_encoder(None, _refuse, encode_basestring_ascii, None, ": ", ", ", False, False, True)


def json_text(value: Any) -> str:
    """Return what `json.dumps` would, which spends most of its time on making an encoder for each call."""
    return encode_basestring_ascii(value) if type(value) is str else "".join(_json_pieces(value, 0))


class _Cells:
    """Turns a key or a value into a cell, which is bytes with no tab or line end, and back."""

    _dumps: Callable[[Any], bytes]
    _loads: Callable[[bytes], Any]


class _Json(_Cells):
    """Makes cells of JSON."""

    def _dumps(self, value: Any) -> bytes:
        return json_text(value).encode()

    def _loads(self, cell: bytes) -> Any:
        return json.loads(cell.decode())


class _OtherJson(_Cells):
    """Makes cells with the JSON package that a script has named, as each spaces and escapes differently."""

    _package: str

    def __init__(self) -> None:
        self._json = import_module(self._package)

    def _dumps(self, value: Any) -> bytes:
        return str.encode(self._json.dumps(value))

    def _loads(self, cell: bytes) -> Any:
        return self._json.loads(cell.decode())


class _Pickle(_Cells):
    """Makes cells of pickles, with their control characters escaped."""

    def _dumps(self, value: Any) -> bytes:
        return pickle.dumps(value).decode("latin-1").encode("unicode_escape")

    def _loads(self, cell: bytes) -> Any:
        return pickle.loads(cell.decode("unicode_escape").encode("latin-1"))


class _Repr(_Cells):
    """Makes cells of Python's own notation."""

    def _dumps(self, value: Any) -> bytes:
        return repr(value).encode()

    def _loads(self, cell: bytes) -> Any:
        return safeeval(cell)


class _KeyAndValue(_Cells):
    """Makes a line of two cells, with a tab between them."""

    def read(self, line: bytes) -> tuple[Any, Any]:
        key, tab, value = line.partition(b"\t")
        if not tab:
            raise ValueError(f"{type(self).__name__} needs a tab between the key and the value")
        return self._loads(key), self._loads(value)

    def write(self, key: Any, value: Any) -> bytes:
        return self._dumps(key) + b"\t" + self._dumps(value)


class _ValueOnly(_Cells):
    """Makes a line of one cell, the value. The key is dropped, and is read as None."""

    def read(self, line: bytes) -> tuple[None, Any]:
        return None, self._loads(line)

    def write(self, key: Any, value: Any) -> bytes:
        return self._dumps(value)


class JSONProtocol(_Json, _KeyAndValue):
    """Writes the key and the value as JSON."""


class JSONValueProtocol(_Json, _ValueOnly):
    """Writes the value alone, as JSON."""


class RapidJSONProtocol(_OtherJson, _KeyAndValue):
    """Writes the key and the value as JSON, with the package rapidjson."""

    _package = "rapidjson"


class RapidJSONValueProtocol(_OtherJson, _ValueOnly):
    """Writes the value alone, as JSON, with the package rapidjson."""

    _package = "rapidjson"


class SimpleJSONProtocol(_OtherJson, _KeyAndValue):
    """Writes the key and the value as JSON, with the package simplejson."""

    _package = "simplejson"


class SimpleJSONValueProtocol(_OtherJson, _ValueOnly):
    """Writes the value alone, as JSON, with the package simplejson."""

    _package = "simplejson"


class UltraJSONProtocol(_OtherJson, _KeyAndValue):
    """Writes the key and the value as JSON, with the package ujson."""

    _package = "ujson"


class UltraJSONValueProtocol(_OtherJson, _ValueOnly):
    """Writes the value alone, as JSON, with the package ujson."""

    _package = "ujson"


class PickleProtocol(_Pickle, _KeyAndValue):
    """Writes the key and the value pickled and escaped."""


class PickleValueProtocol(_Pickle, _ValueOnly):
    """Writes the value alone, pickled and escaped."""


class ReprProtocol(_Repr, _KeyAndValue):
    """Writes the key and the value as `repr` does."""


class ReprValueProtocol(_Repr, _ValueOnly):
    """Writes the value alone, as `repr` does."""


class BytesProtocol:
    """Writes a key and a value that are bytes as they are. One that is None is left out, with the tab."""

    def read(self, line: bytes) -> tuple[bytes, bytes | None]:
        key, tab, value = line.partition(b"\t")
        return key, value if tab else None

    def write(self, key: bytes | None, value: bytes | None) -> bytes:
        return b"\t".join([cell for cell in (key, value) if cell is not None])


class BytesValueProtocol:
    """Writes a value that is bytes as it is, with no key."""

    def read(self, line: bytes) -> tuple[None, bytes]:
        return None, line

    def write(self, key: Any, value: bytes) -> bytes:
        return value


class TextProtocol:
    """Writes a key and a value that are text as UTF-8. One that is None is left out, with the tab."""

    def read(self, line: bytes) -> tuple[str, str | None]:
        key, tab, value = to_unicode(line).partition("\t")
        return key, value if tab else None

    def write(self, key: str | None, value: str | None) -> bytes:
        return "\t".join([cell for cell in (key, value) if cell is not None]).encode()


class TextValueProtocol:
    """Writes a value that is text as UTF-8, with no key."""

    def read(self, line: bytes) -> tuple[None, str]:
        return None, to_unicode(line)

    def write(self, key: Any, value: str) -> bytes:
        return value.encode()


RawProtocol, RawValueProtocol = TextProtocol, TextValueProtocol
StandardJSONProtocol, StandardJSONValueProtocol = JSONProtocol, JSONValueProtocol
