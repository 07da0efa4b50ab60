"""The pairs of a job with no output folder, kept as their pickles and loaded a batch at a time."""

import io
import os
import pickle
import sys
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from framework.scratch import Scratch
from mapreduce.errors import JobFailed

# A scratch folder holds a file open, and a program may keep thousands of small results.
HELD_BYTES = 256 << 10


class StoredPairs:
    """Takes over the job's parts. They last as long as this object or any of its iterators."""

    def __init__(self, parts: list[Path], scratch_root: Path) -> None:
        self._parts: list[Path | bytes]
        if sum(part.stat().st_size for part in parts) <= HELD_BYTES:
            self._parts = [part.read_bytes() for part in parts]
        else:
            scratch = Scratch(scratch_root)
            weakref.finalize(self, _remove, scratch, os.getpid())
            self._parts = [part.rename(scratch.path / part.name) for part in parts]

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for part in self._parts:
            with io.BufferedReader(io.BytesIO(part)) if isinstance(part, bytes) else part.open("rb") as file:
                while file.peek(1):
                    yield from _load(file)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy holds the pairs themselves, since it may outlive the scratch."""
        return list, (list(self),)


def _remove(scratch: Scratch, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's result alone.
        scratch.remove()


def load_object(pickled: bytes) -> Any:
    return _ResultUnpickler(io.BytesIO(pickled)).load()


def _load(file: BinaryIO) -> list[tuple[Any, Any]]:
    try:
        pairs: list[tuple[Any, Any]] = _ResultUnpickler(file).load()
    except Exception as error:  # It may need a package that only the workers have.
        cause = f"{type(error).__name__}: {error}"
        raise JobFailed(f"Job failed: this program cannot load its result. {cause}") from None
    return pairs


class _ResultUnpickler(pickle.Unpickler):
    """Leaves the program's classes as they are.

    When one comes back by value, cloudpickle replaces its methods with copies that have their own globals.
    """

    _own: set[type] | None = None

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if not module.startswith("cloudpickle"):
            return found
        if self._own is None:  # before this pickle has made any class
            self._own = set(getattr(sys.modules[module], "_DYNAMIC_CLASS_TRACKER_BY_CLASS", ()))
        own = self._own
        return (lambda kind, state: kind in own or found(kind, state)) if name == "_class_setstate" else found
