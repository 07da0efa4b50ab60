"""Views that pickle would store with all of the buffer that they look into, such as a tensor's row."""

import functools
import sys
from collections.abc import Callable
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
    if tensor.layout != sys.modules["torch"].strided or tensor.is_nested:
        return tensor
    if tensor.untyped_storage().nbytes() <= tensor.numel() * tensor.element_size():
        return tensor
    own = tensor.detach().clone().as_subclass(type(tensor))
    vars(own).update(vars(tensor))
    return own.requires_grad_(tensor.requires_grad)


def _own_array(array: Any) -> Any:
    pyarrow = sys.modules["pyarrow"]
    # Even a concatenation of these shares the buffers that hold their long items.
    if pyarrow.types.is_string_view(array.type) or pyarrow.types.is_binary_view(array.type):
        return pyarrow.array(array.to_pylist(), array.type)
    return pyarrow.concat_arrays([array])


def _own_index(index: Any) -> Any:
    return index.remove_unused_levels()


# pyarrow's tables, and pandas' frames and series, are pickled by way of these.
_COPIERS = [
    ("torch", "Tensor", _own_tensor),
    ("pyarrow", "Array", _own_array),
    ("pandas", "MultiIndex", _own_index),
]
