"""A frozen dataclass that is quick to define."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, frozen_default=True)
def frozen(cls: type[_T]) -> type[_T]:
    """Make a frozen dataclass that has no `==` or `repr` of its own.

    Each generated method is compiled when its class is defined, and every job defines dozens of these.
    """
    return dataclass(cls, frozen=True, eq=False, repr=False)
