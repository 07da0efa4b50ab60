"""Type hints, which cloudpickle evaluates, drops, or sends by a name that a task would not find."""

import inspect
import sys
import typing
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any

_ALIAS: Any = getattr(typing, "TypeAliasType", None)  # what the `type` statement makes, from Python 3.12
NAMED = frozenset({typing.NewType, typing.ParamSpec, typing.TypeVarTuple, _ALIAS})


def annotations(definition: type | FunctionType) -> dict[str, Any]:
    """As text if they cannot be evaluated, as when a name is imported only for a type checker."""
    if sys.version_info >= (3, 14):
        import annotationlib

        try:
            return annotationlib.get_annotations(definition)
        except Exception:
            return annotationlib.get_annotations(definition, format=annotationlib.Format.STRING)
    return inspect.get_annotations(definition)


@contextmanager
def evaluated(function: Any) -> Iterator[None]:
    """From Python 3.14, reading a function's `__annotations__` runs them. Meanwhile, that cannot fail."""
    with ExitStack() as undo:
        try:
            inspect.get_annotations(function)
        except Exception:
            undo.callback(setattr, function, "__annotate__", function.__annotate__)
            function.__annotations__ = annotations(function)
        yield


def by_value(hint: Any) -> Any:
    """How to make one of the NAMED again, or NotImplemented if its module has it."""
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
    return typing.ForwardRef, (name,)


def _alias(name: str, value: Any, parameters: tuple[Any, ...]) -> Any:
    return _ALIAS(name, value, type_params=parameters)
