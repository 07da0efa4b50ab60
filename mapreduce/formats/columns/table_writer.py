"""How a (key, value) pair becomes a row with named columns."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from datetime import date, datetime
from decimal import Decimal
from enum import IntEnum
from typing import Any, Protocol, TypedDict, Unpack

from mapreduce.formats.base.writer import PairBatch, PartKeywords, Unwritable, Writer
from mapreduce.formats.cells import Interval
from mapreduce.formats.columns.hive import checked_columns
from mapreduce.formats.columns.origins import ORIGINS
from mapreduce.formats.values.jsonable import record_fields
from mapreduce.formats.values.libraries import is_model, is_pandas

Columns = str | Sequence[str]
Row = dict[str, Any]
_SCALARS = frozenset({str, int, float, bool, type(None)})


class Spreading(TypedDict, total=False):
    """Says how a pair is spread over cells, and where each goes. These are the keywords of a `Speller`."""

    key_width: int | None  # None for one cell that has the whole key, and 0 if keys are left out
    value_width: int  # absent for one cell that has the whole value
    names: tuple[str, ...]
    order: list[int | None]
    folder_cells: list[int]


class Treatment(IntEnum):
    """Says how `ArrowRows.lines` writes a string that has a certain byte.

    A string gets the highest treatment that any of its bytes asks for.
    """

    BARE = 0
    QUOTED = 1
    SPELLED = 2  # by a call of `spell`


def treatment_table(*, anywhere: Callable[[int], Treatment], first: Callable[[int], Treatment]) -> bytes:
    """Return the `treatments` for `ArrowRows.lines`.

    `anywhere` gives the treatment for a byte at any position in a string, and `first` for its first byte.
    """
    return bytes(map(anywhere, range(256))) + bytes(map(first, range(256)))


class ArrowRows(Protocol):
    """Holds flat Arrow columns, which our own table writers get from a TableMapper in place of pairs.

    It is never empty.
    """

    names: list[str]

    def __len__(self) -> int: ...

    def dicts(self) -> list[Row]:
        """Return the rows as dicts of Python values."""

    def column(self, name: str) -> Any:
        """Return a column as pyarrow's array. One that the rows lack is all null."""

    def split(self, names: Sequence[str]) -> "Iterator[tuple[tuple[Any, ...], ArrowRows]]":
        """Yield each combination of values in these columns, with the other columns of its rows."""

    def lines(
        self, names: list[str], gaps: list[bytes], treatments: bytes, spell: Callable[[Any], bytes]
    ) -> bytes:
        """Return a line of text for each row, with the cells of these columns.

        One of the `gaps` stands before each cell, and the last after them all. `treatments` is from
        `treatment_table`, and `spell` gives the bytes of a cell that the core cannot write itself.
        """


class TableWriter(Writer):
    """Makes a row with named columns of each pair, for a subclass to write.

    `key` and `value` name the columns. Several names spread a tuple, and `key=None` leaves the key out. A
    value with fields, such as a dict, gives a column for each, unless `value` names one for all of it.
    """

    spreads: tuple[type, ...] = (tuple,)  # the sequences that are spread over numbered columns by default
    model_mode = "json"  # the `mode` in which a pydantic model's `model_dump` gives its fields
    partition_by: tuple[str, ...] = ()

    def __init__(
        self,
        key: Columns | None,
        value: Columns | None,
        compression: str | None,
        partition_by: Columns | None,
        like_input: bool,
        **parts: Unpack[PartKeywords],
    ) -> None:
        super().__init__(compression=compression, like_input=like_input, **parts)
        self.key, self.value, self.partition_by = key, value, checked_columns(partition_by)
        if like_input and self.partition_by:
            raise ValueError("like_input and partition_by each say where a row goes. Choose one.")
        names = self.default_columns()
        if len(set(names)) < len(names):
            raise ValueError(f"key= and value= must name different columns, not {names}")

    def default_columns(self) -> list[str]:
        """Return the columns of a part that has no pair to show what they are."""
        return [*_listed(self.key), *_listed(self._value_names() or "value")]

    def _value_names(self) -> Columns | None:
        """Return `value`, or else the name that the value's column had in a TableMapper's result.

        Return None if there is neither.
        """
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
        """Return those of these columns that are in the files, and not left to the folders' names."""
        return [name for name in names if name not in self.partition_by]

    def stored_rows(self, pairs: PairBatch) -> list[Row]:
        """Return the `rows` of these pairs, without the columns that are left to the folders' names."""
        rows = self.rows(pairs)
        for name in self.partition_by:
            for row in rows:
                row.pop(name, None)
        return rows

    def rows(self, pairs: PairBatch) -> list[Row]:
        """Return a row for each pair. Raise Unwritable for one that does not fit the columns."""
        value_names = self._value_names()
        key_name, value_name = self.key, value_names or "value"
        if isinstance(key_name, str) and isinstance(value_name, str) and key_name != value_name:
            # Scalars on both sides are common, and need none of the rules in `_row`.
            keys, values = zip(*pairs, strict=True)
            if {*map(type, keys), *map(type, values)} <= _SCALARS:
                return [{key_name: key, value_name: value} for key, value in pairs]
        if key_name is None and value_names is None and (names := _common_fields(pairs)):
            return [dict(zip(names, value, strict=True)) for _, value in pairs]
        rows = []
        for index, (key, value) in enumerate(pairs):
            try:
                rows.append(self._row(key, value, value_names))
            except ValueError as error:
                raise Unwritable(index, str(error)) from None
        return rows

    def shape_of(
        self, pair: tuple[Any, Any], fixed: Sequence[str] = ()
    ) -> tuple[list[str], Spreading] | None:
        """Return the columns of a file that begins with this pair, and the pair's shape.

        `fixed` has the columns, if the user has given them. Return None unless the cells of the pair's row
        are simply its parts in order, and each has a place.
        """
        columns = list(self.rows([pair])[0])
        stored = self.stored(fixed) or self.stored(columns)
        shape = self._spreading(pair, columns)
        names_its_folder = set(self.partition_by) <= set(columns)
        has_place_for_each = set(columns) <= {*stored, *self.partition_by}
        if shape is None or not (stored and names_its_folder and has_place_for_each):
            return None
        cells = {name: cell for cell, name in enumerate(columns)}
        shape["order"] = [cells.get(name) for name in stored]
        shape["folder_cells"] = [cells[name] for name in self.partition_by]
        return stored, shape

    def _spreading(self, pair: tuple[Any, Any], columns: list[str]) -> Spreading | None:
        """Say how a pair is spread over the columns of its row, or return None if that is not simple."""
        key, value = pair
        names = self._value_names()
        key_columns = [] if self.key is None else list(self._cells(self.key, key))
        if isinstance(self.key, str) and isinstance(key, self.spreads) and _fields(key):
            return None  # A later key that is a plain tuple would have other columns.
        if self.key is not None and not key_columns:
            return None  # It is an empty tuple, and a width of 0 would pass over any later key.
        value_columns = columns[len(key_columns) :]
        shape = Spreading(key_width=None if key_columns == [self.key] else len(key_columns))
        fields = tuple(value) if type(value) is dict else record_fields(value)
        if fields is not None and names is None:
            is_plain = value_columns == list(fields)
            shape |= {"value_width": len(fields), "names": fields}
        elif value_columns == [names or "value"]:
            is_plain = type(value) in (*_SCALARS, date, datetime, Decimal, tuple, list)
            is_plain &= isinstance(names, str | None)
        else:
            is_plain = type(value) is tuple and len(value) == len(value_columns)
            shape["value_width"] = len(value_columns)
        return shape if is_plain else None

    def _row(self, key: Any, value: Any, names: Columns | None) -> Row:
        """Return the row of one pair, whose value goes under `names` if there are any."""
        fields: Row | None
        if names is None:
            if type(value) is not dict and is_model(type(value)):
                fields = _fields(value.model_dump(mode=self.model_mode))
            else:
                fields = _fields(value)
            if fields is None:
                fields = self._cells("value", value)
        elif isinstance(names, str):
            fields = {names: value}
        else:
            fields = self._cells(names, value)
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
        """Return a key or value by column: under the one name, or spread if it is a tuple."""
        if not isinstance(names, str):
            if not isinstance(item, tuple | list) or len(item) != len(names):
                raise ValueError(f"Expected a tuple for the columns {list(names)}, but got {item!r:.100}.")
            return dict(zip(names, item, strict=True))
        if isinstance(item, self.spreads) and type(item) is not Interval:
            return _fields(item) or {f"{names}_{number}": cell for number, cell in enumerate(item, 1)}  # type: ignore[var-annotated, arg-type]
        return {names: item}


def _listed(names: Columns | None) -> Sequence[str]:
    if names is None:
        return ()
    return [names] if isinstance(names, str) else names


def _common_fields(pairs: PairBatch) -> tuple[str, ...] | None:
    """Return the fields of the values, if those are all named tuples of one class."""
    kinds = {type(value) for _, value in pairs}
    if len(kinds) != 1 or not issubclass(kind := kinds.pop(), tuple) or kind is Interval:
        return None
    return getattr(kind, "_fields", None)


def _fields(value: Any) -> Row | None:
    """Return the fields of a mapping, pandas row, named tuple or dataclass, and None for other values."""
    if type(value) is dict and set(map(type, value)) <= {str}:
        return value.copy()
    if isinstance(value, Mapping) or is_pandas(type(value), "Series"):
        fields = {str(name): cell for name, cell in value.items()}
        if len(fields) < len(value):
            raise ValueError(f"Two fields of {value!r:.100} would give one column.")
        return fields
    if isinstance(value, tuple) and hasattr(value, "_fields") and type(value) is not Interval:
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None
