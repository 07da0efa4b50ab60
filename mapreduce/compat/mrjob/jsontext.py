"""JSON as `json.dumps` writes it, without what that function spends on each call."""

import json
from json.encoder import c_make_encoder, encode_basestring_ascii  # type: ignore[attr-defined]
from typing import Any, NoReturn

import msgspec


def _refuse(value: object) -> NoReturn:
    raise TypeError(
        f"Object of type {type(value).__name__} is not JSON serializable. "
        "Convert it, or choose another protocol, such as PickleProtocol."
    )


_pieces = c_make_encoder(None, _refuse, encode_basestring_ascii, None, ": ", ", ", False, False, True)
_decode = msgspec.json.Decoder().decode
UNCHANGED = frozenset({int, float, bool, type(None)})  # by being written and read; so are ASCII strings


def dumps(value: Any) -> str:
    if type(value) is tuple and len(value) == 2:  # the commonest key with parts
        first, second = value
        if type(first) is str is type(second):
            return f"[{encode_basestring_ascii(first)}, {encode_basestring_ascii(second)}]"
        return f"[{dumps(first)}, {dumps(second)}]"
    if type(value) is str:
        return encode_basestring_ascii(value)
    return repr(value) if type(value) is int else "".join(_pieces(value, 0))


def loads(text: str) -> Any:
    try:
        return _decode(text)
    except msgspec.DecodeError:  # It has no NaN, infinity or lone surrogate.
        return json.loads(text)


def read_back(value: Any) -> Any:
    """What `loads(dumps(value))` gives. The common shapes are known without the text."""
    kind = type(value)
    if kind is tuple or kind is list:
        items = value
    elif kind is str and value.isascii():  # In another, two surrogates would come back as one character.
        return value
    elif kind is dict and all([type(name) is str and name.isascii() for name in value]):  # noqa: C419
        items = value.values()
    else:
        return loads(dumps(value))
    for item in items:
        if type(item) not in UNCHANGED and not (type(item) is str and item.isascii()):
            return loads(dumps(value))
    return value.copy() if kind is dict else list(value)
