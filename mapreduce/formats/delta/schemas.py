"""Converts between the schemas of Delta, which are JSON, and those of Arrow."""

import json
from typing import Any

import pyarrow
from deltalake import Schema
from pyarrow import types

from mapreduce.formats.parquet.schemas import Misfit, in_column, is_list, usual_type

_PHYSICAL_NAME = "delta.columnMapping.physicalName"
_NAMES = {
    "bool": "boolean",
    "int8": "byte",
    "int16": "short",
    "int32": "integer",
    "int64": "long",
    "float": "float",
    "double": "double",
    "string": "string",
    "binary": "binary",
    "date32[day]": "date",
}


def arrow_schema(schema: str, *, as_stored: bool = False) -> Any:
    """Return a table's columns, in which any value may be null.

    `as_stored` gives them the names that they have in the files, which under column mapping are others.
    """

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        if "nullable" in node:
            name = node["metadata"].get(_PHYSICAL_NAME, node["name"]) if as_stored else node["name"]
            return node | {"name": name, "nullable": True, "metadata": {}}
        return node | {flag: True for flag in ("containsNull", "valueContainsNull") if flag in node}

    return as_declared(json.dumps(json.loads(schema, object_hook=plain)))


def as_declared(schema: str) -> Any:
    return pyarrow.schema(Schema.from_json(schema).to_arrow())


def rules_in(schema: str) -> list[str]:
    """Return each rule that a writer would have to apply to a column, such as how it is generated."""
    rules = []

    def note(node: dict[str, Any]) -> dict[str, Any]:
        for name in node["metadata"] if "nullable" in node else ():
            if name.startswith(("delta.invariants", "delta.generation", "delta.identity", "__CHAR_VARCHAR")):
                rules.append(f"its column {node['name']!r} has {name}")
        return node

    json.loads(schema, object_hook=note)
    return rules


def delta_schema(schema: Any) -> Schema:
    """Return the schema for a new table with these columns, or raise Misfit.

    `Schema.from_arrow` would declare some types as others that cannot hold their values.
    """
    return Schema.from_json(json.dumps(_struct(schema)))


def _struct(fields: Any) -> dict[str, Any]:
    declared: list[dict[str, Any]] = []
    for field in fields:
        if any(other["name"].lower() == field.name.lower() for other in declared):
            raise Misfit(f"two columns are called {field.name!r}, since case does not count in Delta")
        with in_column(field.name):
            declared.append({"name": field.name, "type": _type(field.type), "nullable": True, "metadata": {}})
    return {"type": "struct", "fields": declared}


def _type(kind: Any) -> Any:
    if types.is_struct(kind):
        return _struct(kind)
    if types.is_map(kind):
        sides = {"keyType": _type(kind.key_type), "valueType": _type(kind.item_type)}
        return {"type": "map", **sides, "valueContainsNull": True}
    if is_list(kind):
        return {"type": "array", "elementType": _type(kind.value_type), "containsNull": True}
    if types.is_dictionary(kind):
        return _type(kind.value_type)
    if types.is_timestamp(kind) and kind.unit in ("ms", "us"):
        return "timestamp" if kind.tz else "timestamp_ntz"
    if types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= 38:
        return f"decimal({kind.precision},{kind.scale})"
    if types.is_large_string(kind) or types.is_string_view(kind) or types.is_large_binary(kind):
        return _type(usual_type(kind))
    if str(kind) not in _NAMES:
        raise Misfit("it has only None, and so no type" if types.is_null(kind) else f"Delta has no {kind}")
    return _NAMES[str(kind)]
