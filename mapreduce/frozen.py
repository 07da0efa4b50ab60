"""A frozen dataclass that is quick to define.

`dataclass` compiles each method that it adds, and every job would wait for that in dozens of classes. So
these classes all share the methods below.
"""

from dataclasses import MISSING, FrozenInstanceError, dataclass, fields
from typing import Any, NoReturn, TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, frozen_default=True)
def frozen(cls: type[_T]) -> type[_T]:
    """Make a frozen dataclass that has no `==` or `repr` of its own.

    Its objects take a few microseconds to make, so it does not suit one that is made for each record.
    """
    methods = {"__init__": _initialise, "__setattr__": _refuse_change, "__delattr__": _refuse_change}
    for name, method in methods.items():
        setattr(cls, name, method)
    return dataclass(cls, init=False, eq=False, repr=False)


def _initialise(self: Any, /, *arguments: object, **keywords: object) -> None:
    """Give each field its argument or its default, and then call `__post_init__` if there is one."""
    class_name, every_field = type(self).__name__, fields(self)
    if len(arguments) > len(every_field):
        raise TypeError(f"{class_name} takes {len(every_field)} arguments, and was given {len(arguments)}")
    for index, field in enumerate(every_field):
        if index < len(arguments):
            value = arguments[index]
        elif field.name in keywords:
            value = keywords.pop(field.name)
        elif field.default is not MISSING:
            value = field.default
        elif field.default_factory is not MISSING:
            value = field.default_factory()
        else:
            raise TypeError(f"{class_name} needs the argument {field.name}")
        object.__setattr__(self, field.name, value)
    if keywords:
        raise TypeError(f"{class_name} was given {min(keywords)} twice, or has no such field")
    if hasattr(self, "__post_init__"):
        self.__post_init__()


def _refuse_change(self: object, name: str, value: object = None) -> NoReturn:
    raise FrozenInstanceError(f"cannot change {name} of a {type(self).__name__}")
