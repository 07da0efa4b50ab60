"""Stores NumPy's arrays of several dimensions, so that they come back with their shapes and dtypes.

A column whose arrays all have one shape is Arrow's `fixed_shape_tensor`. Any other is **ragged**: a struct of
each array's numbers and shape. So is one with nulls, which many readers cannot take in the first kind.
"""

import math
import sys
from itertools import accumulate
from typing import Any

import pyarrow
from pyarrow import types

SHAPE = pyarrow.list_(pyarrow.int32())
RAGGED_FIELDS = ["tensor_data", "tensor_shape"]


def is_storable(cell: Any) -> bool:
    """Return whether a value is a plain array of numbers that has several dimensions."""
    is_array = type(cell) is getattr(sys.modules.get("numpy"), "ndarray", None)
    return (
        is_array
        and cell.ndim > 1
        and cell.dtype.kind in "biuf"
        and cell.dtype.isnative
        and cell.itemsize <= 8
    )


def is_fixed(kind: Any) -> bool:
    return isinstance(kind, pyarrow.FixedShapeTensorType) and len(kind.shape) > 1


def is_ragged(kind: Any) -> bool:
    if not (types.is_struct(kind) and kind.names == RAGGED_FIELDS and types.is_list(kind[0].type)):
        return False
    items = kind[0].type.value_type
    has_numbers = types.is_integer(items) or types.is_floating(items) or types.is_boolean(items)
    return bool(has_numbers and kind[1].type == SHAPE)


def ragged_type(kind: Any) -> Any:
    """Return the ragged type that holds the same arrays as a fixed one, and any other type as it is."""
    if not is_fixed(kind):
        return kind
    return pyarrow.struct(zip(RAGGED_FIELDS, [pyarrow.list_(kind.value_type), SHAPE], strict=True))


def column_of(cells: list[Any], *, may_be_fixed: bool = True) -> Any:
    """Return arrays of one dtype, and None, as a column."""
    arrays = [cell for cell in cells if cell is not None]
    items = pyarrow.array(sys.modules["numpy"].concatenate([array.ravel() for array in arrays]))
    shapes = [None if cell is None else cell.shape for cell in cells]
    if may_be_fixed and len(set(shapes)) == 1 and len(items):
        kind = pyarrow.fixed_shape_tensor(items.type, shapes[0])
        return pyarrow.ExtensionArray.from_storage(
            kind, pyarrow.FixedSizeListArray.from_arrays(items, arrays[0].size)
        )
    ends = accumulate((0 if shape is None else math.prod(shape) for shape in shapes), initial=0)
    data = pyarrow.ListArray.from_arrays(pyarrow.array(ends, "int32"), items)
    is_null = pyarrow.array([shape is None for shape in shapes])
    return pyarrow.StructArray.from_arrays([data, pyarrow.array(shapes, SHAPE)], RAGGED_FIELDS, mask=is_null)


def arrays_in(column: Any) -> list[Any]:
    """Return the arrays of a fixed or ragged column. Each has its own memory, and may be changed."""
    if is_fixed(column.type):
        rows, order = column.storage, column.type.permutation
        shapes = [column.type.shape] * len(column)
    else:
        (rows, sizes), order = column.flatten(), None
        shapes = sizes.to_pylist()
    if rows.flatten().null_count:
        raise ValueError("an array has a null, which NumPy cannot hold")
    return [
        _array(row.values, shape, order) if row.is_valid else None
        for row, shape in zip(rows, shapes, strict=True)
    ]


def _array(items: Any, shape: list[int], order: list[int] | None) -> Any:
    array = items.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
    return array.transpose(order) if order else array


def as_ragged(column: Any) -> Any:
    """Return a fixed column as a ragged one."""
    if column.null_count == len(column):
        return pyarrow.nulls(len(column), ragged_type(column.type))
    return column_of(arrays_in(column), may_be_fixed=False)
