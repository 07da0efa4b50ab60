"""The pairs of a job with no output folder, kept as their pickles and loaded a batch at a time."""

import io
import os
import pickle
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from framework.blocks import FIXED_SALT, BadFrame, read_frames
from framework.home.scratch import Scratch, explain_damage
from mapreduce.errors import JobFailed
from mapreduce.frozen import frozen
from mapreduce.shipping.ownership import users_modules

# A result of up to this size is held in memory. A larger one gets a scratch folder, which holds a file open,
# and that would not do for a program that keeps thousands of small results.
HELD_BYTES = 256 << 10


class StoredPairs:
    """The pairs in a job's parts, which last as long as this object or any of its iterators."""

    def __init__(self, sizes: dict[Path, int], scratch_root: Path) -> None:
        """Read the parts into memory if they are small, or else move them to a scratch folder of their own.

        `sizes` has each part, in order, with the number of bytes that its task wrote.
        """
        self._sizes = sizes
        self._held: dict[Path, bytes] = {}
        if sum(sizes.values()) <= HELD_BYTES:
            for path in sizes:
                with _reporting_damage(path):
                    self._held[path] = path.read_bytes()
            return
        scratch = Scratch(scratch_root)
        weakref.finalize(self, _remove, scratch, os.getpid())
        self._sizes = {}
        for path, size_bytes in sizes.items():
            with _reporting_damage(path):
                self._sizes[path.rename(scratch.path / path.name)] = size_bytes

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for frame in self._frames():
            yield from _load(frame)

    def parts(self) -> list["StoredPart"]:
        """Return the files that hold the pairs, or none if those are in memory."""
        return [] if self._held else [StoredPart(path, self) for path in self._sizes]

    def users_classes(self) -> frozenset[type]:
        """Return the classes and functions of the user's that the pairs refer to by name."""
        modules = ["__main__", *users_modules()]
        found = set()

        class Noting(_ResultUnpickler):
            def find_class(self, module: str, name: str) -> Any:
                definition = super().find_class(module, name)
                if module in modules:
                    found.add(definition)
                return definition

        for frame in self._frames():
            if any(module.encode() in frame for module in modules):
                Noting(io.BytesIO(frame)).load()
        return frozenset(found)

    def _frames(self) -> Iterator[bytes]:
        for path, size_bytes in self._sizes.items():
            with _reporting_damage(path), self._open(path) as file:
                yield from read_frames(file, FIXED_SALT, size_bytes)

    def _open(self, path: Path) -> BinaryIO:
        return io.BytesIO(self._held[path]) if path in self._held else path.open("rb")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a list of the pairs themselves, since a copy may outlive the scratch."""
        return list, (list(self),)


@frozen
class StoredPart:
    """The path of one part, which keeps the file from being removed."""

    path: Path
    owner: StoredPairs

    def __fspath__(self) -> str:
        return str(self.path)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turn a failure to read this part into JobFailed."""
    try:
        yield
    except (BadFrame, OSError) as error:
        raise JobFailed(f"The job must be run again for its result: {explain_damage(path, error)}.") from None


def _remove(scratch: Scratch, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's result alone.
        scratch.remove()


def load_object(pickled: bytes) -> Any:
    """Unpickle something that a task has sent, and leave the program's classes as they are."""
    return _ResultUnpickler(io.BytesIO(pickled)).load()


def _load(frame: bytes) -> list[tuple[Any, Any]]:
    try:
        pairs: list[tuple[Any, Any]] = load_object(frame)
    except Exception as error:  # It may need a package that only the workers have.
        cause = f"{type(error).__name__}: {error}"
        raise JobFailed(f"Job failed: this program cannot load its result. {cause}") from None
    return pairs


class _ResultUnpickler(pickle.Unpickler):
    """Unpickles without changing the classes that the program already has.

    When such a class comes back by value, cloudpickle's `_class_setstate` replaces its methods with copies
    that have their own globals. So that call is skipped for those classes.
    """

    _own: set[type] | None = None  # the classes that cloudpickle knew of before this pickle was loaded

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if not module.startswith("cloudpickle"):
            return found
        if self._own is None:  # before this pickle has made any class
            self._own = set(getattr(sys.modules[module], "_DYNAMIC_CLASS_TRACKER_BY_CLASS", ()))
        own = self._own
        return (lambda kind, state: kind in own or found(kind, state)) if name == "_class_setstate" else found
