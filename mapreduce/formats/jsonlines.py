"""The reader and writer of JSON Lines, which has one JSON value on each line.

In this file, `partition` holds the columns that a file gets from its Hive folders. The writer gets pairs, or
`ArrowRows`, which are a TableMapper's columns and which the core turns into lines.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

import msgspec

from mapreduce.formats.base.reader import Batch, LineReader, parsed_lines
from mapreduce.formats.base.writer import AUTO, PairBatch, PartKeywords, Table, Unwritable
from mapreduce.formats.columns.hive import HiveColumns
from mapreduce.formats.columns.partitions import typed_partition
from mapreduce.formats.columns.table_writer import (
    ArrowRows,
    Columns,
    Row,
    TableWriter,
    Treatment,
    treatment_table,
)
from mapreduce.formats.columns.typed import (
    Types,
    checked_types,
    converted,
    from_json,
    has_decimals,
    typed_row,
    with_decimals,
)
from mapreduce.formats.streams.source import Source
from mapreduce.formats.values.jsonable import NoJsonForm, record_fields, to_json, to_json_lines

if TYPE_CHECKING:
    from mapreduce.core.leaves.evaluator import LineRecords, Speller

_FEW_UNUSUAL_LINES = 16  # in one run. With more, the batches between them would be too short to pay.
_decode = msgspec.json.Decoder().decode


class JsonLines(LineReader, TableWriter):
    """Reads (the file's path, the line's value), passing over blank lines. Writes an object for each pair."""

    spreads = ()  # JSON has arrays, so a tuple stays in one column.
    part_extension = ".jsonl"
    column_types: Types = {}  # noqa: RUF012

    def __init__(
        self,
        *,
        types: Mapping[str, Any] | None = None,
        key: Columns | None = "key",
        value: Columns | None = None,
        compression: str | None = AUTO,
        partition_by: Columns | None = None,
        like_input: bool = False,
        **parts: Unpack[PartKeywords],
    ) -> None:
        super().__init__(key, value, compression, partition_by, like_input, **parts)
        self.column_types = checked_types(types, nested=True)

    def batches(self, source: Source) -> Iterator[Batch]:
        partition = typed_partition(source, self.column_types)
        convert = partial(typed_row, self.column_types, from_json)
        is_viewed = source.wants.spares_objects and not (partition or self.column_types)
        for number, run in source.viewed_runs() if is_viewed else source.numbered_runs():
            if not isinstance(run, str):
                yield from _viewed(source, number, run)
                continue
            for first, lines in source.lines_of(number, run):
                for batch in parsed(source, first, lines, partition, self.column_types):
                    yield from converted(source, batch, convert) if self.column_types else [batch]

    def folder_fields(self, source: Source) -> dict[str, Any]:
        return typed_partition(source, self.column_types)

    def speller(self, first: tuple[Any, Any]) -> "Speller | None":
        from mapreduce.core.leaves.evaluator import Speller

        if type(self) is not JsonLines or not (found := self.shape_of(first)):
            return None
        columns, shape = found
        return Speller("json", _gaps(columns), to_json, record_fields, **shape)

    def write_batches(self, batches: Iterator[PairBatch | ArrowRows], stream: BinaryIO) -> Table:
        for batch in batches:
            if isinstance(batch, list):
                stream.write(_lines_of_dicts(self.stored_rows(batch)))
            else:
                stream.write(_lines_of_columns(batch) or _lines_of_dicts(batch.dicts()))
        return Table()


def _viewed(source: Source, first: int, lines: "LineRecords") -> Iterator[Batch]:
    """Yield the values of some lines as the evaluator's records. Python parses those that are unusual."""
    from mapreduce.core.leaves.evaluator import json_records

    def place(start: int, index: int) -> str:
        return source.quote(first + start + index, lines.line(start + index))

    start = 0
    for _ in range(_FEW_UNUSUAL_LINES):
        if records := json_records(lines, source.path, source.wants.fields, _parse, start):
            yield Batch(records, partial(place, start), len(records))
            start += len(records)
        if start == len(lines):
            return
        yield from parsed(source, first + start, [lines.line(start)], {})
        start += 1
    yield from parsed(source, first + start, list(map(lines.line, range(start, len(lines)))), {})


def parsed(
    source: Source, first: int, lines: list[str], partition: HiveColumns, types: Types | None = None
) -> Iterator[Batch]:
    """Yield the records of lines that are numbered from `first`. Objects get the columns of `partition`.

    Numbers that `types` makes Decimals keep all their digits.
    """
    batches: Iterable[Batch]
    try:
        if has_decimals(types):
            batches = _one_by_one(source, first, lines, partial(_parse_exactly, types))
        else:
            batches = [_all_at_once(source, first, lines)]
    except (ValueError, RecursionError):
        batches = _one_by_one(source, first, lines, _parse)
    for batch in batches:
        yield batch._replace(records=_with_partition(batch.records, partition)) if partition else batch


def _all_at_once(source: Source, first: int, lines: list[str]) -> Batch:
    """Return the records of these lines. Raise unless every one is strict JSON."""
    values = list(map(_decode, lines))
    records = zip(repeat(source.path), values)
    return Batch(records, place=lambda index: source.quote(first + index, lines[index]), length=len(lines))


def _one_by_one(source: Source, first: int, lines: list[str], parse: Callable[[str], Any]) -> Iterator[Batch]:
    """Return the records of these lines, passing over blank ones and rejecting bad ones."""
    # Where files were joined, a line may begin with a byte-order mark.
    unmarked = (line.removeprefix("\ufeff") for line in lines)
    filled = [(number, line) for number, line in enumerate(unmarked, first) if line.strip()]
    if len(filled) < len(lines):
        source.stats["blank_lines"] += len(lines) - len(filled)
    return parsed_lines(source, filled, lambda line: (source.path, parse(line)))


def _parse_exactly(types: Types | None, line: str) -> Any:
    return with_decimals(types, _parse(line), json.loads(line, parse_float=_decimal))


def _decimal(text: str) -> Any:
    with suppress(InvalidOperation):  # Its exponent is too large. As a string it will be refused.
        return Decimal(text)
    return text


def _parse(line: str) -> Any:
    """Return the value of a line that is not blank, or raise ValueError with the reason to reject it."""
    try:
        try:
            return _decode(line)
        except ValueError:
            return json.loads(line)  # This also reads NaN and Infinity, as Python writes them.
    except RecursionError:
        raise ValueError("This JSON is nested too deeply.") from None
    except json.JSONDecodeError as error:
        reason = f"This is not JSON ({error.msg}: column {error.colno})."
        if line.strip()[-1] in "[{," or line.strip()[0] in "]}":
            reason += " JSON Lines has a whole value on each line; read other JSON with WholeFile()."
        raise ValueError(reason) from None


def _with_partition(records: Iterable[tuple[str, Any]], partition: HiveColumns) -> Iterator[tuple[str, Any]]:
    """Add the columns of the file's partition folders to each object that lacks them."""
    for record in records:
        row = record[1]
        if type(row) is dict:
            for name, value in partition.items():
                row.setdefault(name, value)
        yield record


def _treatment(byte: int) -> Treatment:
    """Say how the core writes a string with this byte: in plain quotes, or by a call of `to_json`."""
    needs_escape = byte < 32 or byte in b'"\\'
    return Treatment.SPELLED if needs_escape else Treatment.QUOTED


_TREATMENTS = treatment_table(anywhere=_treatment, first=_treatment)


def _gaps(names: list[str]) -> list[bytes]:
    """Return what stands before each cell of an object that has these names, and after the last."""
    before = [b"%b%b:" % (b"," if index else b"{", to_json(name)) for index, name in enumerate(names)]
    return [*before, b"}\n"]


def _lines_of_columns(rows: ArrowRows) -> bytes | None:
    """Return an object's line for each row, or None if JSON cannot hold one of the cells."""
    try:
        return rows.lines(rows.names, _gaps(rows.names), _TREATMENTS, to_json)
    except NoJsonForm:
        return None


def _lines_of_dicts(rows: list[Row]) -> bytes:
    """Return an object's line for each row. Raise Unwritable for one that JSON cannot hold."""
    # This quick way gives None if a cell has a type that JSON lacks, such as a date.
    if text := to_json_lines(rows):
        return text
    lines = []
    for index, row in enumerate(rows):
        try:
            lines.append(to_json(row) + b"\n")
        except NoJsonForm as error:
            raise Unwritable(index, str(error)) from None
    return b"".join(lines)
