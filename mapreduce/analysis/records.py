"""Whether a class of the user's only holds fields, as most named tuples and dataclasses do."""

import functools
from collections.abc import Collection
from dataclasses import MISSING
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType

_GENERATING_MODULES = ("collections", "dataclasses", "reprlib", "typing")
_HARMLESS_FACTORIES = (MISSING, list, dict, set)


@functools.lru_cache(maxsize=256)
def only_holds_fields(kind: type, called: Collection[str]) -> bool:
    """Return whether none of the user's code runs when an object of a class is made, read or compared.

    The class may have methods of its own, if their names are not among those that may be `called`.
    """
    if fields := getattr(kind, "__dataclass_fields__", None):
        if not all(field.default_factory in _HARMLESS_FACTORIES for field in fields.values()):
            return False
    elif not (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return False
    bases = [base for base in kind.__mro__ if base not in (tuple, object)]
    members = ((name, member) for base in bases for name, member in vars(base).items())
    return type(kind) is type and all(_is_harmless(name, member, called) for name, member in members)


def _is_harmless(name: str, member: object, called: Collection[str]) -> bool:
    function = getattr(member, "__func__", member)
    if isinstance(function, FunctionType):
        is_implicit = name.startswith("__") and not name.startswith("__annotate")
        return _is_generated(function) or not (is_implicit or name in called)
    is_field = isinstance(member, GetSetDescriptorType | MemberDescriptorType)
    is_field = is_field or type(member).__name__ == "_tuplegetter"
    return is_field or not (hasattr(type(member), "__get__") or (callable(member) and name.startswith("__")))


def _is_generated(function: FunctionType) -> bool:
    """Return whether a library has given the class this method. It compiles most of them from strings."""
    code = function.__code__
    if code.co_filename == "<string>":
        return code.co_qualname.startswith(("__create_fn__.", "<lambda>"))
    return function.__globals__.get("__name__") in _GENERATING_MODULES
