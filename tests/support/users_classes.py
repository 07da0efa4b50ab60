"""Named tuples, dataclasses and subclasses such as users write."""

from collections import namedtuple
from dataclasses import InitVar, dataclass, field
from datetime import date
from decimal import Decimal
from typing import NamedTuple

Point = namedtuple("Point", "x y", defaults=[0])


class Tagged(NamedTuple):
    x: object
    index: object = None


class WithMore(Point):
    pass


@dataclass
class Sale:
    x: object
    y: object = Decimal("0.5")


@dataclass(frozen=True, order=True, kw_only=True)
class Frozen:
    x: object
    y: object


@dataclass(slots=True)
class Slotted:
    y: object
    x: object


@dataclass(eq=False)
class Loose:
    x: object
    y: list = field(default_factory=list)


@dataclass
class Unusual:
    x: object
    unused: InitVar[int] = 0
    y: int = field(default=7, init=False)


class Day(date):
    pass
