"""What the built-in reducers leave to Python: the rarer types of value, and the last step of a result."""

import dataclasses
import decimal
import math
import numbers
import sys
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from mapreduce.core import layouts
from mapreduce.core.durations import Duration, duration_of, is_timedelta64
from mapreduce.core.errors import BadKey, BadValue, short_repr
from mapreduce.core.forms import MAX_DECIMAL_EXPONENT, Kind, decompose
from mapreduce.core.ordering import has_own_order

_EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
_ORDERED_AS_KEYS = ("pathlib", "ipaddress")  # These modules' types sort just as their forms do.
_STRING_TAGS = {0x30: "string", 0x31: "bytes object"}  # KEY_STR and KEY_BYTES of inline/keys.pxd
MAX_DENOMINATOR_DIGITS = 100_000
_MAX_DENOMINATOR_BITS = math.ceil(MAX_DENOMINATOR_DIGITS * math.log2(10))

Summand = int | float | Decimal | Fraction | Duration


def field_of(value: Any, field: str | int) -> Any:
    """Return the value's item or attribute of that name or position, or raise BadValue."""
    try:
        if isinstance(value, Mapping):
            return value[field]
        if isinstance(field, int):
            if not isinstance(value, str | bytes):
                return value[field]
        elif type(value).__module__ != "builtins":
            found = _named(value, field)
            if not callable(found):  # A method is no field.
                return found
    except (LookupError, AttributeError, TypeError, ValueError):
        pass
    is_lone = isinstance(value, numbers.Number | str)
    advice = " It is a single value, so name no field." if is_lone else ""
    raise BadValue(f"{short_repr(value)} has no field {field!r}.{advice}")


def part_names(recipe: bytes) -> tuple[str, ...]:
    """Return the names by which `field_of` would find the parts of a class's objects, given their recipe.

    Return none unless the class is a plain named tuple or dataclass.
    """
    from mapreduce.analysis.pure import is_record

    kind, names = layouts.class_and_fields(recipe)
    return names if is_record(kind) and not issubclass(kind, Mapping) else ()


def _named(value: Any, name: str) -> Any:
    """Return the value's item of this name, or its attribute if its items have no names.

    Items come first, since a pandas row's attribute `size` is not its cell of that name.
    """
    if hasattr(value, "__getitem__") and not (isinstance(value, tuple) and hasattr(value, "_fields")):
        try:
            return value[name]
        except (TypeError, IndexError):  # Its items have only positions.
            pass
    return getattr(value, name)


def as_summand(value: Any) -> Summand:
    """Return the value as a type that can be added exactly, or raise BadValue."""
    number = _as_number(value)
    # Adding 1 to Decimal("1e999999999") would write out all of its digits. A zero has an exponent too.
    if isinstance(number, Decimal) and abs(number.adjusted()) > MAX_DECIMAL_EXPONENT:
        raise BadValue(
            f"{short_repr(number)} has an exponent beyond {MAX_DECIMAL_EXPONENT:,}, so an exact sum would "
            "have too many digits. Leave it out, or convert it to a float in the mapper."
        )
    return number


def _as_number(value: Any) -> Summand:
    """Return the value as one of the types of Summand, or raise BadValue."""
    if isinstance(value, Decimal):
        return value
    duration = duration_of(value)
    if duration is not None:
        return duration
    if is_timedelta64(value):
        raise BadValue(f"{short_repr(value)} is no whole number of nanoseconds. Give it another unit.")
    numpy = sys.modules.get("numpy")
    if isinstance(value, numbers.Integral) or (numpy and isinstance(value, numpy.bool_)):
        return int(value)
    if isinstance(value, numbers.Rational):
        return Fraction(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise _not_a_number(value)


def as_sample(value: Any) -> float | bytes:
    """Return a value for Quantiles: a number as a float, and a duration as its form."""
    number = _as_number(value)
    return number.form() if isinstance(number, Duration) else float(number)


def _not_a_number(value: Any) -> BadValue:
    advice = ""
    if isinstance(value, str):
        advice = " Convert it in the mapper, or give the reader types=."
    elif isinstance(value, Mapping | tuple) or dataclasses.is_dataclass(value):
        advice = " Name one of its fields."
    return BadValue(f"{short_repr(value)} is a {type(value).__name__}, not a number.{advice}")


def add_exactly(total: Any, number: Any, count: int) -> Any:
    """Return `total + number * count` with no rounding. A total of None stands for nothing yet."""
    try:
        if isinstance(total, Decimal) or isinstance(number, Decimal):
            term = number if count == 1 else _EXACT.multiply(number, count)
            return term if total is None else _EXACT.add(total, term)
        total = number * count if total is None else total + number * count
    except TypeError:
        raise BadValue(f"a {type(number).__name__} cannot be added to a {type(total).__name__}.") from None
    # Each new denominator can lengthen that of the sum, and so make every later addition slower.
    if type(total) is Fraction and total.denominator.bit_length() > _MAX_DENOMINATOR_BITS:
        raise BadValue(
            f"the exact sum of its fractions has a denominator of over {MAX_DENOMINATOR_DIGITS:,} digits. "
            "Convert them to floats in the mapper, or round them to one denominator."
        )
    return total


def finish_sum(whole: int, scale: int, others: Any, infinite: float | None, count: int | None) -> Any:
    """Return the sum `whole / scale + others`, rounded once, or its mean if `count` is given.

    `whole / scale` is the exact sum of the integers and finite floats that the core added. `others` is the
    sum of the numbers that Python added, such as decimals, or None. `infinite` is the sum of the floats that
    were not finite. It is None if there were no floats at all.
    """
    if isinstance(others, Duration):
        if whole or infinite is not None:
            raise BadValue("a number cannot be added to a timedelta.")
        return others.divided(count or 1)
    if infinite is None:  # With no floats, `scale` is 1 and the sum stays exact.
        total = add_exactly(others, whole, 1)
        if isinstance(total, Decimal) and count:
            return decimal.Context(max(28, len(total.as_tuple().digits)), traps=[]).divide(total, count)
        return total / count if count else total
    if isinstance(others, Decimal) and not others.is_finite():
        return infinite + float(others)
    if infinite:  # An infinity or NaN outweighs all the finite numbers.
        return infinite
    if others is not None:
        whole, scale = (Fraction(whole, scale) + Fraction(others)).as_integer_ratio()
    try:
        return whole / (scale * (count or 1))  # Python rounds this exactly.
    except OverflowError:
        return math.inf if whole > 0 else -math.inf


def as_key(value: Any, for_order: bool) -> Any:
    """Turn a value into a key, so that it can be compared by its form. Raise BadValue if it cannot be.

    Equal values give equal keys. With `for_order`, the keys also sort as the values do.
    """
    if type(value) in (str, int, float, bytes, bool, type(None)):
        return value
    kind: Any = type(value)
    if for_order and has_own_order(kind) and not kind.__module__.startswith(_ORDERED_AS_KEYS):
        raise BadValue(
            f"a {kind.__name__} has an order of its own. Rank by a field, or by a function in Top."
        )
    if isinstance(value, list | tuple):
        return tuple([as_key(part, for_order) for part in value])
    if isinstance(value, set) and not for_order:
        return frozenset(value)
    if isinstance(value, Mapping) and not for_order:
        return frozenset((name, as_key(part, False)) for name, part in value.items())
    try:
        decompose(value)  # This only tests that the value can be a key.
    except BadKey:
        if isinstance(value, Decimal):
            problem = f"has an exponent beyond {MAX_DECIMAL_EXPONENT:,}, and cannot be compared"
            raise BadValue(f"{short_repr(value)} {problem}.") from None
        raise BadValue(
            f"{short_repr(value)} is a {kind.__name__}, which cannot be compared. Name one of its fields."
        ) from None
    return value


def incomparable(one: int, other: int) -> BadValue:
    """Return the error for two values that only their types could put in order, given their forms' tags."""
    first, second = map(_kind_name, sorted([one, other]))
    if first != second:
        both = f"a {first} cannot be compared with a {second}"
    elif one in (Kind.DATETIME, Kind.TIME):
        both = f"a {first} that has a zone cannot be compared with one that has none"
    else:
        both = f"one kind of {first} cannot be compared with another"
    return BadValue(f"{both}. Convert the values to one type in the mapper.")


def _kind_name(tag: int) -> str:
    return Kind(tag).name.lower() if tag >= Kind.TUPLE else _STRING_TAGS.get(tag, "number")


def places_of(fractions: tuple[float, ...], count: int) -> list[int]:
    """Return the places in the sorted values that `quantiles` needs, last first."""
    below = [int((count - 1) * fraction) for fraction in fractions]
    return sorted({count - 1, *below, *(min(place + 1, count - 1) for place in below)}, reverse=True)


def quantiles(fractions: tuple[float, ...], count: int, found: dict[int, Any]) -> list[Any]:
    """Interpolate between the samples that were `found` at the places that `places_of` gave."""
    are_durations = isinstance(found[count - 1], bytes)
    if not are_durations and math.isnan(found[count - 1]):  # NaN sorts last, and one spoils every quantile.
        return [math.nan] * len(fractions)
    between: Any = _duration_between if are_durations else _between
    results = []
    for fraction in fractions:
        place, share = divmod((count - 1) * fraction, 1)
        below, above = int(place), min(int(place) + 1, count - 1)
        results.append(between(found[below], found[above], share))
    return results


def _duration_between(low: bytes, high: bytes, share: float) -> Any:
    """Return the duration that is this share of the way between two, given as their forms."""
    part, whole = share.as_integer_ratio()
    return (Duration.from_form(low) * (whole - part) + Duration.from_form(high) * part).divided(whole)


def _between(low: float, high: float, share: float) -> float:
    """Return the number that is this share of the way from `low` to `high`, as NumPy would."""
    if not share or low == high:
        return low
    gap = high - low
    if math.isinf(gap):  # An end is infinite, or the subtraction overflowed.
        return low * (1 - share) + high * share
    # NumPy works from the nearer end, and the last digit depends on that.
    return low + gap * share if share < 0.5 else high - gap * (1 - share)
