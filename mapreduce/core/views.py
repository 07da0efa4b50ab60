"""Copies a view, such as a tensor's row, so that pickle does not store the whole buffer behind it."""

import functools
import operator
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

Copier = Callable[[Any], Any]


@functools.lru_cache(maxsize=1024)
def copier_of(kind: type) -> Copier | None:
    """Return the function that gives an equal object with only its own data, if this type needs one."""
    for module, name, copier in _COPIERS:
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return copier
    return None


def _own_tensor(tensor: Any) -> Any:
    """Return a PyTorch tensor with only its own data."""
    # A sparse or nested tensor has no single buffer to measure, so it is left as it is.
    if tensor.layout != sys.modules["torch"].strided or tensor.is_nested:
        return tensor
    if tensor.untyped_storage().nbytes() <= tensor.numel() * tensor.element_size():
        return tensor  # Its buffer is no larger than a copy would be.
    own = tensor.detach().clone().as_subclass(type(tensor))
    vars(own).update(vars(tensor))
    return own.requires_grad_(tensor.requires_grad)


def _own_array(array: Any) -> Any:
    """Return a pyarrow array with only its own data, at every depth."""
    pyarrow, kind = sys.modules["pyarrow"], array.type
    types = pyarrow.types
    if isinstance(array, pyarrow.ExtensionArray):
        return pyarrow.ExtensionArray.from_storage(kind, _own_array(array.storage))
    # A concatenation would share the buffers of long strings, and keep a whole dictionary or union's member.
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return pyarrow.array(array.to_pylist(), kind)
    if types.is_dictionary(kind):
        return _own_dictionary(array)
    if types.is_union(kind):
        return array.take(pyarrow.array(range(len(array)), pyarrow.int64()))
    own = pyarrow.concat_arrays([array])
    if not kind.num_fields or types.is_run_end_encoded(kind):
        return own
    parts = map(own.field, range(kind.num_fields)) if types.is_struct(kind) else [own.values]
    buffers = own.buffers()[: kind.num_buffers]
    return pyarrow.Array.from_buffers(kind, len(own), buffers, children=list(map(_own_array, parts)))


def _own_dictionary(array: Any) -> Any:
    """Drop the entries that no row uses, unless they are the ranks of an ordered type."""
    pyarrow, compute = sys.modules["pyarrow"], import_module("pyarrow.compute")
    if array.type.ordered:
        return pyarrow.concat_arrays([array])
    used = array.indices.drop_null().unique().sort()
    indices = compute.index_in(array.indices, used).cast(array.type.index_type)
    return pyarrow.DictionaryArray.from_arrays(indices, _own_array(array.dictionary.take(used)))


def _own_scalar(scalar: Any) -> Any:
    """Return a stand-in for a pyarrow scalar, unless its own pickle is small and exact."""
    pyarrow = sys.modules["pyarrow"]
    # A DictionaryScalar holds its whole dictionary, and a Time64Scalar is pickled by way of Python's
    # microseconds. A StructScalar may hold either.
    if isinstance(scalar, pyarrow.DictionaryScalar | pyarrow.Time64Scalar | pyarrow.StructScalar):
        return _OnlyItem(pyarrow.repeat(scalar, 1))
    return scalar


class _OnlyItem:
    """Stands in for a scalar in a pickle, and is unpickled as the one item of an array."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._array, 0)


def _own_index(index: Any) -> Any:
    """Return a pandas MultiIndex without the labels that none of its rows has."""
    return index.remove_unused_levels()


# pyarrow's tables, and pandas' frames and series, are pickled by way of these.
_COPIERS = [
    ("torch", "Tensor", _own_tensor),
    ("pyarrow", "Array", _own_array),
    ("pyarrow", "Scalar", _own_scalar),
    ("pandas", "MultiIndex", _own_index),
]
