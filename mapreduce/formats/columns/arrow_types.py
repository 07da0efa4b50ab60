"""The Arrow types of the columns that `types=` or a partition folder gives a type."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any, get_args

import pyarrow

from mapreduce.formats.columns.times import type_of_format

_ALIASES = {str: "string", int: "int64", float: "double", bool: "bool", date: "date32"}
_ALIASES |= {datetime: "timestamp[us]"}
DECIMAL = pyarrow.decimal128(38, 18)


def arrow_type(kind: Any) -> Any:
    """Return the Arrow type for one of those in `types=`, such as `int`, `list[str]` or a dict of types."""
    if isinstance(kind, dict):
        return pyarrow.struct({name: arrow_type(each) for name, each in kind.items()})
    if isinstance(kind, str):
        return pyarrow.timestamp("us", "UTC") if "%z" in kind else arrow_type(type_of_format(kind))
    if kind is Decimal:
        return DECIMAL
    if kind in _ALIASES:
        return pyarrow.type_for_alias(_ALIASES[kind])
    (item_kind,) = get_args(kind)
    return pyarrow.list_(arrow_type(item_kind))


def repeated(value: Any, kind: type, rows: int) -> Any:
    """Return an Arrow column that has the same value in every row."""
    return pyarrow.repeat(pyarrow.scalar(value, arrow_type(kind)), rows)
