"""One JSON value on each line."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import repeat, starmap
from typing import Any, BinaryIO

import msgspec

from mapreduce.formats.base.reader import Batch, LineReader, parsed_lines
from mapreduce.formats.base.writer import AUTO, PairBatch, Table, Unwritable
from mapreduce.formats.columns.hive import HiveColumns
from mapreduce.formats.columns.partitions import typed_partition
from mapreduce.formats.columns.table_writer import ArrowRows, Columns, TableWriter
from mapreduce.formats.columns.typed import Types, checked_types, converted, from_json, typed_row
from mapreduce.formats.streams.source import Source
from mapreduce.formats.values.jsonable import NoJsonForm, to_json, to_json_lines

_decode = msgspec.json.Decoder().decode
# For `ArrowRows.lines`. A string stands in quotes, unless it needs an escape.
_TREATMENTS = bytes(2 if byte < 32 or byte in b'"\\' else 1 for byte in range(256)) * 2


class JsonLines(LineReader, TableWriter):
    """Reads (the file's path, the line's value), passing over blank lines. Writes an object for each pair."""

    spreads = ()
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
    ) -> None:
        super().__init__(key, value, compression, partition_by, like_input)
        self.column_types = checked_types(types, nested=True)

    def batches(self, source: Source) -> Iterator[Batch]:
        partition = typed_partition(source, self.column_types)
        convert = partial(typed_row, self.column_types, from_json)
        for first, lines in source.lines():
            for batch in parsed(source, first, lines, partition):
                yield from converted(source, batch, convert) if self.column_types else [batch]

    def write_batches(self, batches: Iterator[PairBatch | ArrowRows], stream: BinaryIO) -> Table:
        for batch in batches:
            if isinstance(batch, list) or not (text := _lines_of(batch)):
                rows = self.stored_rows(batch) if isinstance(batch, list) else batch.dicts()
                text = to_json_lines(rows) or b"".join(starmap(_line, enumerate(rows)))
            stream.write(text)
        return Table()


def parsed(source: Source, first: int, lines: list[str], partition: HiveColumns) -> Iterator[Batch]:
    batches: Iterable[Batch]
    try:
        batches = [_all_good(source, first, lines)]
    except (ValueError, RecursionError):
        unmarked = (line.removeprefix("\ufeff") for line in lines)  # as joined files have them
        filled = [(number, line) for number, line in enumerate(unmarked, first) if line.strip()]
        if len(filled) < len(lines):
            source.stats["blank_lines"] += len(lines) - len(filled)
        batches = parsed_lines(source, filled, lambda line: (source.path, _parse(line)))
    for batch in batches:
        yield batch._replace(records=_with(partition, batch.records)) if partition else batch


def _lines_of(rows: ArrowRows) -> bytes | None:
    gaps = [b"%b%b:" % (b"," if index else b"{", to_json(name)) for index, name in enumerate(rows.names)]
    try:
        return rows.lines(rows.names, [*gaps, b"}\n"], _TREATMENTS, to_json)
    except NoJsonForm:
        return None


def _with(partition: HiveColumns, records: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for record in records:
        if type(row := record[1]) is dict:
            for name, value in partition.items():
                row.setdefault(name, value)
        yield record


def _all_good(source: Source, first: int, lines: list[str]) -> Batch:
    values = list(map(_decode, lines))
    records = zip(repeat(source.path), values)
    return Batch(records, lambda index: source.quote(first + index, lines[index]), len(lines))


def _parse(line: str) -> Any:
    try:
        try:
            return _decode(line)
        except ValueError:
            return json.loads(line)  # which also reads NaN and Infinity, as Python writes them
    except RecursionError:
        raise ValueError("This JSON is nested too deeply.") from None
    except json.JSONDecodeError as error:
        hint = " JSON Lines has a whole value on each line; read other JSON with WholeFile()."
        spread = line.strip()[-1] in "[{," or line.strip()[0] in "]}"
        raise ValueError(f"This is not JSON ({error.msg}: column {error.colno}).{hint * spread}") from None


def _line(index: int, row: dict[str, Any]) -> bytes:
    try:
        return to_json(row) + b"\n"
    except NoJsonForm as error:
        raise Unwritable(index, str(error)) from None
