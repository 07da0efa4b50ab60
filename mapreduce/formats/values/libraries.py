"""Recognises the values of libraries that need not be installed, and are slow to import.

None of them is imported here, since no value has a library's class until the program has imported it.
"""

import sys


def derives_from(kind: type, module: str, name: str) -> bool:
    """Return whether `kind` is the class of this name in this module, or a subclass of it."""
    library = sys.modules.get(module)
    return library is not None and issubclass(kind, getattr(library, name, ()))


def is_tensor(kind: type) -> bool:
    """Return whether it is a class of PyTorch tensors."""
    return derives_from(kind, "torch", "Tensor")


def is_numpy(kind: type) -> bool:
    """Return whether it is a class of NumPy arrays or scalars."""
    return derives_from(kind, "numpy", "ndarray") or derives_from(kind, "numpy", "generic")


def is_model(kind: type) -> bool:
    """Return whether it is a pydantic model."""
    return derives_from(kind, "pydantic.main", "BaseModel")


def is_pandas(kind: type, *names: str) -> bool:
    """Return whether it is one of the classes of pandas that have these names."""
    return kind.__name__ in names and kind.__module__.startswith("pandas")
