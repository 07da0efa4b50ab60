"""Recognises the objects that other libraries use for a missing value, which are treated as None."""

from typing import Any

# These are known by name, so that their libraries need not be imported.
_ALWAYS = frozenset({"NAType", "NaTType", "MaskedConstant"})
_NUMPY_TIMES = frozenset({"datetime64", "timedelta64"})


def may_be_missing(kind: type) -> bool:
    """Return whether any object of this type stands for a missing value."""
    return kind.__name__ in _ALWAYS or kind.__name__ in _NUMPY_TIMES or _is_arrow_scalar(kind)


def is_missing(value: Any) -> bool:
    """Return whether this is pandas' NA or NaT, NumPy's NaT or `masked`, or a null scalar of pyarrow."""
    kind: type = type(value)
    if not may_be_missing(kind):
        return False
    if kind.__name__ in _NUMPY_TIMES:
        return bool(value != value)
    return kind.__name__ in _ALWAYS or not value.is_valid


def _is_arrow_scalar(kind: type) -> bool:
    return kind.__module__ == "pyarrow.lib" and kind.__name__.endswith("Scalar")
