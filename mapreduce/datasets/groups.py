"""The steps that aggregate a dataset, by key or as a whole."""

from typing import Any

from mapreduce.core.primitives import Field, Fields, Getter
from mapreduce.datasets.sources import Source, then
from mapreduce.reducers import Aggregate, BuiltIn, Count, Top
from mapreduce.steps.operations import Operation
from mapreduce.tasks.wrappers.base import Function, Label, for_count, same
from mapreduce.tasks.wrappers.groups import Aggregated
from mapreduce.tasks.wrappers.records import Keying


def aggregated(source: Source, label: Label, key: Function, reducer: Aggregate, **keywords: Any) -> Operation:
    """Return the step that gives a dict for each key, of the key's fields and the reducers' results."""
    key_names = key.names if isinstance(key, Getter) else ("key",)
    if shared := [name for name in key_names if name in reducer.parts]:
        raise ValueError(f"{shared[0]}= is also the name of the group's key. Give the result another.")
    mapper = Aggregated(label, key_names, reducer.names(), is_tuple=isinstance(key, Fields))
    return Operation(folded(source, label, key, reducer, **keywords), mapper, name=keywords.get("name"))


def folded(source: Source, label: Label, key: Function, reducer: Aggregate, **keywords: Any) -> Operation:
    """Return the step that gives each key with a dict of the reducers' results."""
    as_value, parts = _projected(reducer.parts)
    return then(source, Keying(label, key, as_value=as_value), reducer=Aggregate(**parts), **keywords)


def _projected(parts: dict[str, BuiltIn]) -> tuple[Function, dict[str, BuiltIn]]:
    """Return the function that takes from a record only what some reducers need, and those that take that."""
    of_fields = [part for part in parts.values() if not (isinstance(part, Count) and part.field is None)]
    if not of_fields:
        return for_count, parts
    fields = [part.field for part in of_fields if part.field is not None and not isinstance(part, Top)]
    if len(fields) < len(of_fields):  # Some need the whole record.
        return same, parts
    names = list(dict.fromkeys(fields))
    if len(names) == 1 and len(of_fields) == len(parts):
        return Field(*names), {name: part._at(None) for name, part in parts.items()}
    places = {field: place for place, field in enumerate(names)}
    return Fields(*names), {
        name: part if part.field is None else part._at(places[part.field]) for name, part in parts.items()
    }
