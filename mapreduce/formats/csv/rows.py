"""CSV text to records. A piece is cut up in bulk, and row by row only if something in it is amiss."""

import csv
import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

from mapreduce.formats.csv.boundaries import whole_records
from mapreduce.formats.csv.head import DELIMITERS, TITLE_HINT, TITLE_LINES, Head, Record, filled_records
from mapreduce.formats.reader import Batch, placed
from mapreduce.formats.source import Source

Rows = Iterable[Sequence[str]]
Maker = Callable[[Rows], Iterable[tuple[str, Any]]]


def read_rows(source: Source, head: Head) -> Iterator[Batch]:
    # Interned, so that a lookup by a literal finds its name without comparing the characters.
    path, names = source.path, [sys.intern(name) for name in head.names or ()]

    def make(rows: Rows) -> Iterable[tuple[str, Any]]:
        return _dicts(len(names))(path, rows, *names) if names else ((path, list(row)) for row in rows)

    for number, text in whole_records(source, head.dialect, head.first_line):
        if not (head.dialect.spaced or source.undecodable(text)) and (
            rows := _split(text, head) or _parse(text, head)
        ):
            yield Batch(make(rows), _locator(source, number, text, head))
        else:
            yield from _one_by_one(source, filled_records(number, text, head.dialect), head, make)


@lru_cache(maxsize=64)
def _dicts(width: int) -> Callable[..., Iterable[tuple[str, Any]]]:
    """A dict display takes half the time of `dict(zip(names, row))`. Only the width enters the code."""
    names, cells = ([f"{letter}{column}" for column in range(width)] for letter in "nc")
    display = ", ".join(map(": ".join, zip(names, cells, strict=True)))
    code = f"lambda path, rows, {', '.join(names)}: ((path, {{{display}}}) for {', '.join(cells)}, in rows)"
    return eval(code)  # type: ignore[no-any-return]


def _split(text: str, head: Head) -> Rows | None:
    """Twice as fast as `csv.reader`, if each column is quoted in every row or in none."""
    delimiter, step = head.dialect.delimiter, head.width + head.padding + 1
    pieces = text.split('"')
    bare, quoted = '"'.join(pieces[::2]), pieces[1::2]  # a lone quote now stands for each quoted cell
    if "\r" in bare:
        bare = bare.replace("\r\n", "\n").replace("\r", "\n")
    marked = bare.replace("\n", f"{delimiter}\n{delimiter}")
    count = (len(marked) - len(bare)) // 2
    if not count or len(quoted) % count:
        return None
    cells = marked.split(delimiter)
    if len(cells) != count * step + 1 or cells[step - 1 :: step].count("\n") != count:
        return None
    columns = [cells[column:-1:step] for column in range(step - 1)]
    places = [place for place, column in enumerate(columns) if column[0] == '"']
    if len(places) * count != len(quoted) or any(columns[place].count('"') != count for place in places):
        return None
    for order, place in enumerate(places):
        columns[place] = quoted[order :: len(places)]
    if any(map(any, columns[head.width :])):
        return None
    if not places and not any(all(map(str.strip, column)) for column in columns):  # a row may be empty
        return None
    return zip(*columns[: head.width], strict=True)


def _parse(text: str, head: Head) -> Rows | None:
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=head.dialect.delimiter, strict=True))
    except csv.Error:
        return None
    regular = set(map(len, rows)) == {head.width} and all(map(str.strip, map("".join, rows)))
    return rows if regular else None


def _locator(source: Source, number: int, text: str, head: Head) -> Callable[[int], str]:
    records = cache(lambda: list(filled_records(number, text, head.dialect)))
    return lambda index: source.quote(*records()[index])


def _one_by_one(source: Source, records: Iterator[Record], head: Head, make: Maker) -> Iterator[Batch]:
    rows: list[list[str]] = []
    good: list[tuple[int, str]] = []
    for record in records:
        cells = record.cells(source, head.dialect)
        if len(cells) <= head.width + head.padding and not any(cells[head.width :]):
            del cells[head.width :]
        reason = source.undecodable(record.text) or _backslashed(record, head)
        if reason or len(cells) != head.width:
            yield placed(source, make(rows), good)
            rows, good = [], []
            source.reject(source.quote(*record), reason or _misfit(cells, record, head))
        else:
            rows.append(cells)
            good.append(record)
    yield placed(source, make(rows), good)


def _backslashed(record: Record, head: Head) -> str | None:
    """The reason to reject a row such as `"say \\"hi\\""`, which `csv.reader` would garble."""
    if '\\"' not in record.text or record.parsed(head.dialect, strict=True):
        return None
    return "This row escapes a quote as \\\", where CSV doubles it. Export it so; in Spark, with escape='\"'."


def _misfit(cells: list[str], record: Record, head: Head) -> str:
    width = len(cells)
    if head.width < width <= head.width + head.padding:
        column = next(index for index in range(head.width, width) if cells[index]) + 1
        return (
            f"This row has a value in column {column}, which has no name. Name all with Csv(columns=[...])."
        )
    # Below a title such as `Sales, March`, rows that have another delimiter are one cell.
    wider = width > head.width or (width == 1 and any(char in cells[0] for char in DELIMITERS))
    hint = f" {TITLE_HINT}" if wider and record.line < head.first_line + TITLE_LINES else ""
    return f"This row has {width} cell{'s' * (width != 1)} instead of {head.width}.{hint}"
