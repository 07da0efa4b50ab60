"""Checks that a value can be a vertex's id."""

from typing import Any

from mapreduce.core.errors import BadKey, short_repr
from mapreduce.core.forms import Kind, decompose
from mapreduce.core.native import encode_key

USUAL_IDS = frozenset({str, int})


def check_id(vertex_id: Any) -> None:
    """Raise TypeError or ValueError unless this value can be a vertex's id."""
    try:
        encode_key(vertex_id)
    except BadKey as error:
        raise TypeError(f"{short_repr(vertex_id)} cannot be an id: {error}") from None
    if _has_nan(vertex_id):
        raise ValueError(f"{short_repr(vertex_id)} cannot be an id, since NaN equals nothing")


def _has_nan(key: Any) -> bool:
    """Return whether a key is NaN, or has one at any depth."""
    if key is None or type(key) in (str, int, float, bytes, bool):
        return bool(key != key)  # Only NaN differs from itself.
    # With `Kind.SAME` the content is one key that stands for this one. Otherwise it is the key's parts.
    kind, content = decompose(key)
    return _has_nan(content) if kind is Kind.SAME else any(map(_has_nan, content))
