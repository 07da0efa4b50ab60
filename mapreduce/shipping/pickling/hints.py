"""Pickles type hints, which cloudpickle evaluates, drops, or sends by a name that a task would not find."""

import inspect
import sys
import typing
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any

_ALIAS: Any = getattr(typing, "TypeAliasType", None)  # what the `type` statement makes, from Python 3.12
# Pickle would write a hint of these kinds as a reference to its name.
NAMED = frozenset({typing.NewType, typing.ParamSpec, typing.TypeVarTuple, _ALIAS})


def annotations(definition: type | FunctionType) -> dict[str, Any]:
    """Return the annotations of a class or function.

    They come as text if they cannot be evaluated, as when a name is imported only for a type checker.
    """
    if sys.version_info >= (3, 14):
        import annotationlib

        try:
            return annotationlib.get_annotations(definition)
        except Exception:
            return annotationlib.get_annotations(definition, format=annotationlib.Format.STRING)
    return inspect.get_annotations(definition)


@contextmanager
def evaluated(function: Any) -> Iterator[None]:
    """Make sure that reading a function's `__annotations__` cannot fail within the block.

    From Python 3.14, reading them runs them.
    """
    with ExitStack() as undo:
        try:
            inspect.get_annotations(function)
        except Exception:
            undo.callback(setattr, function, "__annotate__", function.__annotate__)
            function.__annotations__ = annotations(function)
        yield


def by_value(hint: Any) -> Any:
    """Return how to make a hint of the NAMED kinds again, or NotImplemented if its module has it."""
    module = sys.modules.get(hint.__module__) if hint.__module__ != "__main__" else None
    if getattr(module, hint.__name__, None) is hint:
        return NotImplemented
    if type(hint) is typing.NewType:
        return typing.NewType, (hint.__name__, hint.__supertype__)
    if type(hint) is not _ALIAS:
        return type(hint), (hint.__name__,)
    try:
        return _alias, (hint.__name__, hint.__value__, hint.__type_params__)
    except Exception:
        return unresolved(hint.__name__)


def unresolved(name: str) -> Any:
    """Return how to pickle a forward reference to this name, in place of a hint that cannot be sent."""
    return typing.ForwardRef, (name,)


def _alias(name: str, value: Any, parameters: tuple[Any, ...]) -> Any:
    """In a task: make an alias, as the `type` statement does."""
    return _ALIAS(name, value, type_params=parameters)
