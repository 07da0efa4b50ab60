"""How a (key, value) pair becomes a row with named columns."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, Protocol

from mapreduce.formats.base.writer import PairBatch, Unwritable, Writer
from mapreduce.formats.cells import Interval
from mapreduce.formats.columns.hive import checked_columns
from mapreduce.formats.columns.origins import ORIGINS
from mapreduce.formats.values.jsonable import is_model, is_pandas

Columns = str | Sequence[str]
Row = dict[str, Any]
_SCALARS = frozenset({str, int, float, bool, type(None)})


class ArrowRows(Protocol):
    """What our own table writers get from a TableMapper in place of pairs. It is never empty."""

    names: list[str]

    def __len__(self) -> int: ...

    def dicts(self) -> list[Row]: ...

    def column(self, name: str) -> Any:
        """As pyarrow's array. One that it lacks is all null."""

    def split(self, names: Sequence[str]) -> "Iterator[tuple[tuple[Any, ...], ArrowRows]]":
        """Each combination of values in these columns, with the other columns of the rows that have it."""

    def lines(
        self, names: list[str], gaps: list[bytes], treatments: bytes, spell: Callable[[Any], bytes]
    ) -> bytes:
        """As `arrow_lines` has them."""


class TableWriter(Writer):
    """`key` and `value` name the columns. Several names spread a tuple; `key=None` leaves the key out.

    A value with fields, such as a dict, gives a column for each, unless `value` names one for all of it.
    """

    spreads: tuple[type, ...] = (tuple,)  # the sequences that are spread over numbered columns by default
    model_mode = "json"  # in which a pydantic model gives its fields
    partition_by: tuple[str, ...] = ()

    def __init__(
        self,
        key: Columns | None,
        value: Columns | None,
        compression: str | None,
        partition_by: Columns | None,
        like_input: bool,
    ) -> None:
        super().__init__(compression=compression, like_input=like_input)
        self.key, self.value, self.partition_by = key, value, checked_columns(partition_by)
        if like_input and self.partition_by:
            raise ValueError("like_input and partition_by each say where a row goes. Choose one.")
        if len(set(names := self.default_columns())) < len(names):
            raise ValueError(f"key= and value= must name different columns, not {names}")

    def default_columns(self) -> list[str]:
        """For a part with no pair to show what they are."""
        sides = [() if self.key is None else self.key, self._value_names() or "value"]
        return [name for side in sides for name in ([side] if isinstance(side, str) else side)]

    def _value_names(self) -> Columns | None:
        """Return `value`, or else the name that the value's column had in a TableMapper's result."""
        try:
            return ORIGINS.get().value_name() if self.value is None else self.value
        except ValueError as error:
            raise Unwritable(0, str(error)) from None

    def without_columns(self, names: Iterable[str]) -> "TableWriter":
        """Return a copy that leaves these columns to the names of the folders that it writes in."""
        writer = copy(self)
        writer.partition_by = tuple(names)
        return writer

    def stored(self, names: Iterable[str]) -> list[str]:
        """Those that are not left to the folders' names."""
        return [name for name in names if name not in self.partition_by]

    def stored_rows(self, pairs: PairBatch) -> list[Row]:
        rows = self.rows(pairs)
        for name in self.partition_by:
            for row in rows:
                row.pop(name, None)
        return rows

    def rows(self, pairs: PairBatch) -> list[Row]:
        value_names = self._value_names()
        key_name, value_name = self.key, value_names or "value"
        if isinstance(key_name, str) and isinstance(value_name, str) and key_name != value_name:
            keys, values = zip(*pairs, strict=True)
            if {*map(type, keys), *map(type, values)} <= _SCALARS:
                return [{key_name: key, value_name: value} for key, value in pairs]
        rows = []
        for index, (key, value) in enumerate(pairs):
            try:
                rows.append(self._row(key, value, value_names))
            except ValueError as error:
                raise Unwritable(index, str(error)) from None
        return rows

    def _row(self, key: Any, value: Any, names: Columns | None) -> Row:
        if names is None:
            fields = _fields(value.model_dump(mode=self.model_mode) if is_model(type(value)) else value)
            fields = self._cells("value", value) if fields is None else fields
        else:
            fields = {names: value} if isinstance(names, str) else self._cells(names, value)
        if self.key is None:
            return fields
        row = self._cells(self.key, key)
        for name in row.keys() & fields.keys():
            if row[name] != fields[name]:
                raise ValueError(
                    f"The value has a field {name!r}, which is also the key's column. "
                    "Give the writer another name as key=, or key=None."
                )
        return row | fields

    def _cells(self, names: Columns, item: Any) -> Row:
        if not isinstance(names, str):
            if not isinstance(item, tuple | list) or len(item) != len(names):
                raise ValueError(f"Expected a tuple for the columns {list(names)}, but got {item!r:.100}.")
            return dict(zip(names, item, strict=True))
        if isinstance(item, self.spreads) and type(item) is not Interval:
            return _fields(item) or {f"{names}_{number}": cell for number, cell in enumerate(item, 1)}  # type: ignore[var-annotated, arg-type]
        return {names: item}


def _fields(value: Any) -> Row | None:
    if type(value) is dict and set(map(type, value)) <= {str}:
        return value.copy()
    if isinstance(value, Mapping) or is_pandas(type(value), "Series"):
        if len(fields := {str(name): cell for name, cell in value.items()}) < len(value):
            raise ValueError(f"Two fields of {value!r:.100} would give one column.")
        return fields
    if isinstance(value, tuple) and hasattr(value, "_fields") and type(value) is not Interval:
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None
