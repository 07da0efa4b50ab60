"""The digest of a record's content, which is the same in every process, run and release.

A memo is stored by these, so what is hashed must never change. docs/reference/encoding.md describes it.
"""

import pickle
import struct
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from xxhash import xxh3_128

from mapreduce.core.errors import Unpicklable

_SIZE = struct.Struct("<Q")
_PICKLE_PROTOCOL = 2


def digest_of_record(record: Any) -> bytes:
    """Return 16 bytes that stand for a record. Raise Unpicklable if its content cannot be found."""
    try:
        return _digest(record)
    except RecursionError:
        raise Unpicklable("the record holds itself, or is too deep to have a digest") from None


def _digest(value: Any) -> bytes:
    digest = xxh3_128()
    for piece in _pieces(value):
        digest.update(piece)
    return digest.digest()


def _pieces(value: Any) -> Iterator[bytes]:
    """Yield the bytes that stand for a value: a tag, a size, and the content."""
    kind = type(value)
    if value is None or kind is bool:
        yield from _sized(b"c", repr(value).encode())
    elif kind is int:
        yield from _sized(b"i", b"%x" % value)
    elif kind is float:
        yield from _sized(b"f", value.hex().encode())
    elif kind is str:
        yield from _sized(b"s", value.encode(errors="surrogatepass"))
    elif kind is bytes:
        yield from _sized(b"b", value)
    elif kind in (tuple, list, dict):
        yield kind.__name__[0].encode() + _SIZE.pack(len(value))
        for item in value.items() if kind is dict else value:
            yield from _pieces(item)
    elif kind in (set, frozenset):
        yield from _sized(b"e" if kind is set else b"z", b"".join(sorted(map(_digest, value))))
    elif isinstance(value, type):
        yield from _sized(b"n", value.__qualname__.encode())
    elif isinstance(value, FunctionType):
        if "<" in value.__qualname__:
            raise Unpicklable(f"the record holds {value.__qualname__}, whose name does not tell what it does")
        yield from _sized(b"n", f"{value.__module__}.{value.__qualname__}".encode())
    else:
        yield b"o"
        yield from _pieces(_parts_of(value))


def _sized(tag: bytes, content: bytes) -> tuple[bytes, bytes]:
    return tag + _SIZE.pack(len(content)), content


def _parts_of(value: Any) -> tuple[Any, ...]:
    """Return what any other object is made of, as pickle would find it."""
    numpy = sys.modules.get("numpy")
    # An array's own pickle differs between versions of NumPy, and with its layout in memory.
    if numpy and type(value) is numpy.ndarray and not value.dtype.hasobject:
        return "ndarray", str(value.dtype), value.shape, value.tobytes()
    try:
        reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
    except (TypeError, pickle.PicklingError) as error:
        raise Unpicklable(f"a value cannot be pickled: {error}") from None
    if isinstance(reduced, str):
        return (reduced,)
    _, arguments, state, items, entries = (*reduced, None, None, None)[:5]
    return type(value), arguments, state, list(items or ()), list(entries or ())
