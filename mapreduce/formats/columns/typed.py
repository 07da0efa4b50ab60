"""What `types=` means: which cells fit a column's type, and the values that they become."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any, get_args, get_origin

from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns import times
from mapreduce.formats.streams.source import Source

Types = dict[str, Any]  # as `types=` gives them, by column
IN_CORE = (str, int, float, bool, date)  # The core parses the usual cells of these.
SCALARS = (*IN_CORE, datetime, Decimal)

# pandas writes 3.0 in a column with gaps. 3.000 is refused, since it may mean three thousand.
_INTEGER = re.compile(r"([-+]?[0-9]{1,40})(?:\.00?)?")
_REAL = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|(nan|inf|infinity))", re.I | re.A)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_WANTED = {
    str: "a string",
    int: "an int of 64 bits, such as -1234",
    float: "a float, such as -1234.5",
    bool: "true or false",
    date: "a date, such as 2026-03-31",
    datetime: "a datetime, such as 2026-03-31 14:05:00",
    Decimal: "a Decimal, such as -1234.50",
}


class Unfit(ValueError):
    """Says that a column's type cannot hold a value. `what` comes before the value in the message."""

    def __init__(self, value: object, kind: Any, what: str = "") -> None:
        if kind in SCALARS:
            wanted = _WANTED[kind]
        elif isinstance(kind, str):
            wanted = f"in the format {kind}"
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
        return any(kind is scalar for scalar in SCALARS) or times.is_format(kind)

    if not isinstance(types, Mapping | None):
        raise ValueError(f'types must be a dict, such as {{"cents": int}}, not {types!r}')
    for name, kind in (types or {}).items():
        if type(name) is not str or not is_known(kind):
            more = ", a list such as list[str], or a dict of types" if nested else ""
            raise ValueError(
                "types must give a column's name str, int, float, bool, date, datetime, Decimal or a format "
                f'such as "%d/%m/%Y"{more}, not {name!r}: {kind!r}'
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
    if kind is Decimal and (match := _REAL.fullmatch(text)) and not match[1]:
        with suppress(InvalidOperation):  # Its exponent may be too large.
            return Decimal(text)
    if moment := _time(text, kind):
        return moment
    raise Unfit(cell, kind)


def _time(text: str, kind: Any) -> date | None:
    """Return what a text names if the type is one of dates or times, and otherwise None."""
    if isinstance(kind, str):
        return times.by_format(text, kind)
    if kind is date:
        return times.date_in(text)
    return times.datetime_in(text) if kind is datetime else None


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
    if given is str and (moment := _time(value, kind)):
        return moment
    if kind is Decimal and given is int:
        return Decimal(value)
    if kind is Decimal and given is str and value.strip():  # Exports quote them, so that no digit is lost.
        return from_text(value, kind)
    if given is list and get_origin(kind):
        return [from_json(item, get_args(kind)[0]) for item in value]
    if given is dict and isinstance(kind, dict):
        return value | {name: from_json(value.get(name), each) for name, each in kind.items()}
    raise Unfit(value, kind, "the string " if given is str else "")


def with_decimals(kind: Any, value: Any, exact: Any) -> Any:
    """Return a JSON value with the numbers that are to be Decimals taken from a second, exact reading."""
    if kind is Decimal:
        return exact
    if isinstance(kind, dict) and type(value) is dict:
        return value | {
            name: with_decimals(kind[name], value[name], exact[name]) for name in kind.keys() & value
        }
    if get_origin(kind) and type(value) is list:
        return [with_decimals(get_args(kind)[0], *both) for both in zip(value, exact, strict=True)]
    return value


def has_decimals(kind: Any) -> bool:
    return kind is Decimal or any(
        map(has_decimals, kind.values() if isinstance(kind, dict) else get_args(kind))
    )


def has_64_bits(number: int) -> bool:
    """Return whether the number fits in Arrow's `int64`."""
    return -(1 << 63) <= number < 1 << 63


def typed_row(types: Types, convert: Callable[[Any, Any], Any], row: Any) -> Any:
    """Convert the cells of a row in place, and return it. Raise ValueError if it is a bad record.

    `convert` is `from_text` or `from_json`. A field that the row lacks becomes None.
    """
    if type(row) is not dict:
        raise ValueError("This line is not an object, so it has no columns.")
    for name, kind in types.items():
        try:
            row[name] = convert(row.get(name), kind)
        except times.Ambiguous:
            raise ValueError(
                f"In the column {name!r}, the day and the month of {row[name]!r:.100} could be swapped. "
                f'Give the column\'s format as its type, as in types={{{name!r}: "%d/%m/%Y"}}.'
            ) from None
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
