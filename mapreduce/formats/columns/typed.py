"""What `types=` means: which cells fit a column's type, and the values that they become."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from typing import Any, get_args, get_origin

from mapreduce.formats.base.reader import Batch
from mapreduce.formats.streams.source import Source

Types = dict[str, Any]  # as `types=` gives them, by column
SCALARS = (str, int, float, bool, date)

# pandas writes 3.0 in a column with gaps. 3.000 is refused, since it may mean three thousand.
_INTEGER = re.compile(r"([-+]?[0-9]{1,40})(?:\.00?)?")
_REAL = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|(nan|inf|infinity))", re.I | re.A)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_WANTED = {
    str: "a string",
    int: "an int of 64 bits, such as -1234",
    float: "a float, such as -1234.5",
    bool: "true or false",
    date: "a date, such as 2026-03-31",
}


class Unfit(ValueError):
    """Says that a column's type cannot hold a value. `what` comes before the value in the message."""

    def __init__(self, value: object, kind: Any, what: str = "") -> None:
        if kind in SCALARS:
            wanted = _WANTED[kind]
        elif get_origin(kind):
            wanted = "a list"
        else:
            wanted = "an object"
        super().__init__(f"{what}{value!r:.100} is not {wanted}")


def checked_types(types: Mapping[str, Any] | None, *, nested: bool) -> Types:
    """Return `types=` as a dict, or raise ValueError. `nested` allows the types of lists and objects."""

    def is_known(kind: Any) -> bool:
        if nested and isinstance(kind, dict):
            return bool(kind) and all(type(name) is str and is_known(each) for name, each in kind.items())
        if nested and get_origin(kind) is list:
            return is_known(get_args(kind)[0])
        return any(kind is scalar for scalar in SCALARS)

    if not isinstance(types, Mapping | None):
        raise ValueError(f'types must be a dict, such as {{"cents": int}}, not {types!r}')
    for name, kind in (types or {}).items():
        if type(name) is not str or not is_known(kind):
            more = ", a list such as list[str], or a dict of types" if nested else ""
            raise ValueError(
                f"types must give a column's name str, int, float, bool or date{more}, not {name!r}: {kind!r}"
            )
    return dict(types or {})


def from_text(cell: str, kind: Any) -> Any:
    """Return a CSV cell as this type, or raise Unfit. An empty cell is None, unless it is a string."""
    if kind is str:
        return cell
    if kind is int and len(cell) < 19 and cell.isdigit() and cell.isascii():
        return int(cell)  # Nearly all are like this, and need no pattern.
    text = cell.strip(" \t")
    if not text:
        return None
    if kind is int and (match := _INTEGER.fullmatch(text)):
        whole = int(match[1])
        if has_64_bits(whole):
            return whole
    if kind is float and (match := _REAL.fullmatch(text)):
        real, is_named = float(text), match[1]
        if math.isfinite(real) or is_named:  # 1e999 is not meant as infinity.
            return real
    if kind is bool and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if kind is date and (day := _date(text)):
        return day
    raise Unfit(cell, kind)


def from_json(value: Any, kind: Any) -> Any:
    """Return a JSON value as this type, or raise Unfit."""
    given = type(value)
    if value is None or (given is kind and (kind is not int or has_64_bits(value))):
        return value
    if kind is float and given is int and value.bit_length() < 1024:  # A larger int could overflow a float.
        return float(value)
    # From 2**53 on, a float may have lost some of the digits that the file has.
    if kind is int and given is float and value.is_integer() and abs(value) < 1 << 53:
        return int(value)
    if kind is date and given is str and (day := _date(value)):
        return day
    if given is list and get_origin(kind):
        return [from_json(item, get_args(kind)[0]) for item in value]
    if given is dict and isinstance(kind, dict):
        return value | {name: from_json(value.get(name), each) for name, each in kind.items()}
    raise Unfit(value, kind, "the string " if given is str else "")


def has_64_bits(number: int) -> bool:
    """Return whether the number fits in Arrow's `int64`."""
    return -(1 << 63) <= number < 1 << 63


def _date(text: str) -> date | None:
    """Return the date that a text such as `2026-03-31` names, or None if it names none."""
    try:
        return date.fromisoformat(text) if _DATE.fullmatch(text) else None
    except ValueError:
        return None


def typed_row(types: Types, convert: Callable[[Any, Any], Any], row: Any) -> Any:
    """Convert the cells of a row in place, and return it. Raise ValueError if it is a bad record.

    `convert` is `from_text` or `from_json`. A field that the row lacks becomes None.
    """
    if type(row) is not dict:
        raise ValueError("This line is not an object, so it has no columns.")
    for name, kind in types.items():
        try:
            row[name] = convert(row.get(name), kind)
        except Unfit as error:
            raise ValueError(
                f"In the column {name!r}, {error}. Give the column the type that it has, in types=."
            ) from None
    return row


def converted(source: Source, batch: Batch, convert: Callable[[Any], Any]) -> Iterator[Batch]:
    """Yield the records of a batch with their values converted.

    One for which `convert` raises ValueError is rejected, after the records before it have been yielded.
    """
    good: list[tuple[Any, Any]] = []
    first = 0
    for index, (key, row) in enumerate(batch.records):
        try:
            good.append((key, convert(row)))
        except ValueError as error:
            yield batch.part(first, good)
            good, first = [], index + 1
            source.reject(batch.place(index), str(error))
    yield batch.part(first, good)
