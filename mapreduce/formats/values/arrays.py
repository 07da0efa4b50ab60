"""Converts the arrays of NumPy and PyTorch to forms that the writers can take."""

import sys
from typing import Any


def as_numpy(tensor: Any) -> Any:
    """Return a PyTorch tensor's numbers as an array."""
    dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    try:
        return dense.numpy(force=True)
    except TypeError:  # NumPy has no bfloat16, float8 or complex32. These types hold each of their values.
        return (dense.cfloat() if dense.is_complex() else dense.float()).numpy(force=True)


def taken_apart(value: Any) -> Any:
    """Return a NumPy record as a dict of its fields, and an array as a list of its items.

    Unlike `tolist()`, this leaves the parts in NumPy's types, so that a time does not become a bare count.
    """
    numpy = sys.modules["numpy"]
    if value.ndim:
        return list(numpy.asarray(value) if isinstance(value, numpy.matrix) else value)
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    return value[()]
