"""`side=`: the pairs of an earlier step, as a dict in every task."""

import threading
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.core.errors import short_repr
from mapreduce.core.native import read_pairs

# These types are given by name, so that no task imports their modules only to check a side input.
_IMMUTABLE = {f"builtins.{name}" for name in ("NoneType", "bool", "int", "float", "str", "bytes")}
_IMMUTABLE |= {"datetime.date", "datetime.datetime", "datetime.timedelta", "decimal.Decimal"}


class _Decoded(dict[tuple[int, ...], dict[Any, Any]]):
    """The side inputs that a process has decoded, by the salts of their blocks."""


class SideInputs(dict[str, dict[Any, Any]]):
    """A step's side inputs by name. Each is loaded when it is first asked for, as this task's own."""

    def __init__(self, stages: dict[str, tuple[str, ...]], task: TaskContext) -> None:
        self._stages, self._task = stages, task
        self._loading = threading.Lock()  # The user's threads share one channel to the worker.

    def __missing__(self, name: str) -> dict[Any, Any]:
        if name not in self._stages:
            # Not a KeyError, which `skip_bad_records` or the user's own lookup might pass over.
            raise TaskError(
                f"Job failed: no side input is called {name!r}. The step has {list(self._stages)}."
            )
        with self._loading:
            return self[name] if name in self else self.setdefault(name, self._load(name))

    def _load(self, name: str) -> dict[Any, Any]:
        """Return a side input. A process decodes it only once, if no task could change it for the next."""
        blocks = [block for stage in self._stages[name] for block in self._task.fetch(stage)]
        # Each block has a random salt, which therefore tells it from any other.
        decoded, salts = self._task.site.memo.get(_Decoded), tuple(block.salt for block in blocks)
        if salts not in decoded:
            pairs = _as_dict(self._task.read(blocks), name)
            if not _are_immutable(pairs.values()):
                return pairs
            decoded[salts] = pairs
        return dict(decoded[salts])


def _as_dict(frames: Iterable[bytes], name: str) -> dict[Any, Any]:
    pairs: dict[Any, Any] = {}
    for key, value in chain.from_iterable(map(read_pairs, frames)):
        try:
            is_repeated = key in pairs
        except TypeError:
            raise _unusable(name, key, "which a dict cannot hold") from None
        if is_repeated:
            raise _unusable(name, key, "more than once. Give its step a reducer that returns one value")
        pairs[key] = value
    return pairs


def _unusable(name: str, key: Any, problem: str) -> TaskError:
    return TaskError(f"Job failed: the side input {name!r} has the key {short_repr(key)}, {problem}.")


def _are_immutable(values: Collection[Any]) -> bool:
    """Return whether no value can be changed, looking inside tuples and frozensets one level at a time."""
    while True:
        others = {k for k in set(map(type, values)) if f"{k.__module__}.{k.__name__}" not in _IMMUTABLE}
        if not others or not others <= {tuple, frozenset}:
            return not others
        values = [item for value in values if type(value) in others for item in value]
