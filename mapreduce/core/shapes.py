"""Describes the named tuples and dataclasses that the evaluator can hold as their fields alone."""

import dataclasses
import datetime
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from mapreduce.analysis.pure import is_record
from mapreduce.core import layouts

Builder = Callable[[layouts.State], Any]

ISO_CALENDAR_FIELDS = ("year", "week", "weekday")


class Description(NamedTuple):
    """The arguments of the evaluator's `Shape`."""

    names: tuple[str, ...]
    build: Builder
    is_tuple: bool
    find_recipe: Callable[[], bytes | None]


def iso_calendar_date(fields: layouts.State) -> object:
    """Return what `isocalendar` gives, from its fields."""
    return datetime.date.fromisocalendar(*fields).isocalendar()


def describe_class(kind: Any) -> Description | None:
    """Describe the objects that a class of records makes when it is given each field, or return None."""
    if issubclass(kind, tuple):
        return _describe(kind, kind._fields, partial(tuple.__new__, kind))
    names = tuple(field.name for field in dataclasses.fields(kind))
    return _describe(kind, names, lambda fields: kind(**dict(zip(names, fields, strict=True))))


def describe_recipe(recipe: bytes, build: Builder) -> Description | None:
    """Describe the objects that a recipe's builder makes, or return None unless they are records."""
    kind, names = layouts.class_and_fields(recipe)
    return _describe(kind, names, build) if is_record(kind) else None


def _describe(kind: type, names: tuple[str, ...], build: Builder) -> Description | None:
    """Return a description, if an object that is built from some fields gives each back by its name."""
    is_tuple = issubclass(kind, tuple)
    if not names or (is_tuple and not layouts.derives_only_from_tuple(kind)):
        return None
    fields = tuple(range(len(names)))
    try:
        sample = build(fields)
        if tuple(getattr(sample, name) for name in names) != fields:
            return None
    except (AttributeError, TypeError):  # The class takes other arguments than its fields.
        return None
    return Description(tuple(map(sys.intern, names)), build, is_tuple, partial(_recipe_of, sample, fields))


def _recipe_of(sample: object, fields: layouts.State) -> bytes | None:
    layout = layouts.layout_of(sample)
    return layout.recipe if layout and layout.split and layout.split(sample) == fields else None
