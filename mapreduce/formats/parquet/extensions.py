"""Handles Arrow's extension types, whose stored numbers or bytes are not their values."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import pyarrow
from pyarrow import types

from mapreduce.formats.parquet.schemas import OF_PANDAS, Misfit

_NAME = b"ARROW:extension:name"


def register_for(serialized: bytes) -> bool:
    """Make pandas' types known to pyarrow if this schema has any, and return whether it has."""
    if not (any(name.encode() in serialized for name in OF_PANDAS) and find_spec("pandas")):
        return False
    import_module("pandas.core.arrays.arrow.extension_types")
    return True


def read_schema(serialized: bytes) -> Any:
    """Return the Arrow schema that was serialised as these bytes, with any types of pandas in it."""
    register_for(serialized)
    return pyarrow.ipc.read_schema(pyarrow.py_buffer(serialized))


def check_readable(field: Any) -> None:
    """Raise Misfit if a field, or one within it, would give its encoding in place of its values."""
    kind, name = field.type, (field.metadata or {}).get(_NAME, b"").decode()
    if name in OF_PANDAS:
        raise Misfit(f"it has the type {name}, which needs pandas to be installed")
    name = getattr(kind, "extension_name", name)
    if name == "arrow.opaque":
        raise Misfit(f"it has {kind.vendor_name}'s own type {kind.type_name}, which has no Python value")
    if name.endswith("parquet.variant"):
        raise Misfit("it is a VARIANT, which has no Python value")
    if types.is_dictionary(kind):
        check_readable(pyarrow.field("", kind.value_type))
    for index in range(kind.num_fields):
        check_readable(kind.field(index))


def from_pandas_type(array: Any) -> list[Any]:
    """Return a column of pandas' Periods or Intervals as those objects."""
    objects = array.type.to_pandas_dtype().__from_arrow__(array)
    return [
        cell if valid else None for cell, valid in zip(objects, array.is_valid().to_pylist(), strict=True)
    ]


def to_pandas_type(cells: list[Any]) -> Any:
    """Return pandas' Periods or Intervals as a column of their type."""
    array = pyarrow.array(import_module("pandas").array(cells))
    if getattr(array.type, "extension_name", "") not in OF_PANDAS:
        raise Misfit("it holds periods or intervals of several kinds")
    return array
