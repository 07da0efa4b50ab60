"""The type parameters of mappers, reducers and jobs. Each defaults to Any, so it may be left out."""

from types import GenericAlias
from typing import TYPE_CHECKING, Any

__all__ = ["Generic", "Key", "KeyOut", "Outcome", "Table", "TableOut", "Value", "ValueOut"]

if TYPE_CHECKING:
    from typing import Generic

    from typing_extensions import TypeVar  # Checkers have it built in. Python's own has defaults from 3.13.

    Key = TypeVar("Key", default=Any)
    Value = TypeVar("Value", default=Any)
    KeyOut = TypeVar("KeyOut", default=Any)
    ValueOut = TypeVar("ValueOut", default=Any)
    Table = TypeVar("Table", default=Any)
    TableOut = TypeVar("TableOut", default=Any)
    Outcome = TypeVar("Outcome", default=Any)
else:
    Outcome = Key = Value = KeyOut = ValueOut = Table = TableOut = Any

    class Generic:
        """Lets a class take type parameters at run time, and checks none.

        `typing.Generic` wants every parameter, and would break `class Mine(typing.Generic[T], Mapper)`.
        """

        def __class_getitem__(cls, parameters):
            if inherited := getattr(super(), "__class_getitem__", None):  # another generic base class
                return inherited(parameters)
            return GenericAlias(cls, parameters)
