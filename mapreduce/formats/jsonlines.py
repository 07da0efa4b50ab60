"""One JSON value on each line."""

import json
from collections.abc import Iterable, Iterator
from itertools import repeat, starmap
from typing import Any, BinaryIO

import msgspec

from mapreduce.formats.hive import HiveColumns, partition_of
from mapreduce.formats.jsonable import NoJsonForm, to_json, to_json_lines
from mapreduce.formats.reader import Batch, LineReader, parsed_lines
from mapreduce.formats.source import Source
from mapreduce.formats.table import Columns, TableWriter
from mapreduce.formats.writer import PairBatch, Table, Unwritable

_decode = msgspec.json.Decoder().decode


class JsonLines(LineReader, TableWriter):
    """Reads (the file's path, the line's value), passing over blank lines. Writes an object for each pair."""

    spreads = ()

    def __init__(
        self, *, key: Columns | None = "key", value: Columns | None = None, compression: str | None = None
    ) -> None:
        super().__init__(key, value, compression)

    def batches(self, source: Source) -> Iterator[Batch]:
        partition = partition_of(source.path, source.integer_columns)
        for batch in self._values(source):
            yield batch._replace(records=_with(partition, batch.records)) if partition else batch

    def _values(self, source: Source) -> Iterator[Batch]:
        for first, lines in source.lines():
            try:
                batch = _all_good(source, first, lines)
            except (ValueError, RecursionError):
                unmarked = (line.removeprefix("\ufeff") for line in lines)  # as joined files have them
                filled = [(number, line) for number, line in enumerate(unmarked, first) if line.strip()]
                yield from parsed_lines(source, filled, lambda line: (source.path, _parse(line)))
            else:
                yield batch

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> Table:
        for pairs in batches:
            rows = self.rows(pairs)
            stream.write(to_json_lines(rows) or b"".join(starmap(_line, enumerate(rows))))
        return Table()


def _with(partition: HiveColumns, records: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for record in records:
        if type(row := record[1]) is dict:
            for name, value in partition.items():
                row.setdefault(name, value)
        yield record


def _all_good(source: Source, first: int, lines: list[str]) -> Batch:
    values = list(map(_decode, lines))
    return Batch(zip(repeat(source.path), values), lambda index: source.quote(first + index, lines[index]))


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
