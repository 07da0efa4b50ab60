"""The record and the exception that failed a task, on their way to the submitter's JobFailed.

Either may be huge, refuse to be pickled, or need a package that the submitter lacks. So each goes as several
pickles, from the most faithful to one that is sure to load.
"""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.plan import Evidence
from mapreduce.core.pickling import dumps
from mapreduce.errors import facts_of
from mapreduce.tasks.calling.errors import is_signal

MAX_PICKLE_BYTES = 1 << 20
CUT_CHARS = 10_000

Objects = dict[str, list[bytes]]  # the pickles for each attribute of JobFailed, best first


def gather(error: TaskError, task: TaskContext) -> Evidence:
    """Return the place, the record and the exception that an error is about."""
    facts = dict(facts_of(error.args[0] if error.args else ""))
    # A message may carry a function that fetches its record, in place of the record itself.
    if read_record := facts.get("read_record"):
        with suppress(Exception):
            facts["record"] = read_record()
    objects: Objects = {
        name: _pickles(facts[name], _cut(facts[name])) for name in ("key", "record") if name in facts
    }
    if (original := error.__cause__) and not is_signal(original):
        objects["original"] = _pickles(*_faithful_copies(original), _stand_in(original))
    path = os.fsencode(facts["path"]) if facts.get("path") else None
    return Evidence(task.attempt.id, path, facts.get("line"), msgspec.msgpack.encode(objects))


def objects_in(evidence: Evidence, load: Callable[[bytes], Any]) -> Iterator[tuple[str, Any]]:
    """Yield each attribute for JobFailed, with the first of its pickles that loads."""
    for name, pickles in msgspec.msgpack.decode(evidence.objects, type=Objects).items():
        for pickled in pickles:
            try:
                loaded = load(pickled)
            except (Exception, SystemExit):  # Loading may import the user's modules.
                continue
            yield name, loaded
            break


def _pickles(*candidates: Any) -> list[bytes]:
    """Return the pickle of each candidate that has one, and leave out any that is too large."""
    pickles = []
    for candidate in candidates:
        with suppress(Exception):
            if len(pickled := dumps(candidate)) <= MAX_PICKLE_BYTES:
                pickles.append(pickled)
    return pickles


def _cut(value: Any) -> str | bytes:
    """Return the beginning of a value as text or bytes, which is sure to load."""
    text = value if type(value) in (str, bytes) else _text(repr, value)
    if len(text) <= CUT_CHARS:
        return text
    return text[:CUT_CHARS] + (b"..." if isinstance(text, bytes) else "...")  # type: ignore[operator]


def _text(convert: Callable[[Any], str], value: Any) -> str:
    try:
        return convert(value)
    except Exception:
        return f"<{type(value).__name__}>"


def _faithful_copies(error: BaseException) -> Iterator[object]:
    """Yield a form of the exception that unpickles with the same message, if there is one.

    Pickle calls an exception's class with its `args`, which goes wrong if `__init__` takes others.
    """
    state = {name: value for name, value in vars(error).items() if _pickles(value)}
    for candidate in (error, _Uninitialised(type(error), error.args, state)):
        with suppress(Exception):
            if (pickles := _pickles(candidate)) and str(pickle.loads(pickles[0])) == str(error):
                yield candidate
                return


class _Uninitialised(NamedTuple):
    """Pickles as an exception that is made without calling its class's `__init__`."""

    kind: type[BaseException]
    args: tuple[Any, ...]
    state: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _without_init, tuple(self)


def _without_init(kind: type[BaseException], args: tuple[Any, ...], state: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


def _stand_in(error: BaseException) -> BaseException:
    """Return an exception of the nearest built-in class that takes a message, with this one's text."""
    kind, text = type(error), str(_cut(_text(str, error)))
    for base in (base for base in kind.__mro__ if base.__module__ == "builtins"):
        with suppress(TypeError):
            stand_in: BaseException = base(text if base is kind else f"{kind.__name__}: {text}")
            return stand_in
    raise AssertionError("BaseException takes a message")
