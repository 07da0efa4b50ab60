"""Groups a task's rows by their Hive folders, such as `day=2026-03-01/`.

The rows are sorted first, so that only one file is open at a time.

A **batch** is either a list of pairs, or an `ArrowRows`: rows that are still an Arrow table. Lines that
the core has spelled are sorted in chunks. A folder always begins with a pair, which gives its file's columns.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from typing import Any

from framework.executor.spills import Spills
from mapreduce.core.errors import Unpicklable
from mapreduce.core.native import Loop
from mapreduce.core.native import Writer as ShuffleWriter
from mapreduce.core.sorter import MIN_BYTES, Sorter
from mapreduce.formats.base.writer import PairBatch, Unwritable
from mapreduce.formats.columns.hive import Cell, cell_of, stands_for
from mapreduce.formats.columns.table_writer import ArrowRows, Row, TableWriter
from mapreduce.tasks.output.batching import Spelled, SpelledByFolder

BATCH_PAIRS = 512
# A folder is looked up by its values only for these types. Values of others may be equal, and yet be spelled
# differently.
_EXACT = frozenset({str, int, type(None)})
_NO_COLUMN_LEFT = "partition_by has all of this row's columns, and leaves none for a file."
Folder = tuple[Cell, ...]  # for each partition column: its name, its value's type, and that value as text
Batches = Iterator[PairBatch | ArrowRows]


def by_folder(
    batches: Iterator[PairBatch | ArrowRows | SpelledByFolder],
    writer: TableWriter,
    budget_bytes: int,
    spills: Spills,
    stop_spelling: Callable[[], None],
) -> Iterator[tuple[Folder, Batches]]:
    """Yield each folder with its rows, in their order. Any Unwritable is raised before the first.

    `stop_spelling` is called if a folder begins with other columns than the first, which spelled lines have.
    """
    folders = _Folders(writer)
    records = ShuffleWriter(1, max(MIN_BYTES, min(budget_bytes // 8, 1 << 20)))
    loop = Loop(records)
    sorter = Sorter(budget_bytes, spills)

    def feed_sorter() -> None:
        for _, frame in records.take(everything=True):
            sorter.add(frame)

    for batch in batches:
        if isinstance(batch, SpelledByFolder):
            loop.emit(folders.numbered_lines(batch))
        else:
            loop.emit(folders.numbered(batch))
            if not folders.begin_alike:
                stop_spelling()
        try:
            while loop.run():
                feed_sorter()
        except Unpicklable as error:
            raise Unwritable(0, f"With partition_by, rows must pickle: {error}") from None
    feed_sorter()
    in_order = list(folders.numbers)
    for number, items in sorter.groups():
        yield in_order[number], _batched(items)


def in_folders(
    batches: Batches, writer: TableWriter, folders: dict[str, str | None], cells: set[Cell]
) -> Batches:
    """Pass on the rows of a file that lies in these partition folders, which must have the rows' values.

    The values are added to `cells`, so that their types can be recorded.
    """
    last: dict[str, Any] = {}  # by column, the value that was checked last

    def check(index: int, name: str, value: Any) -> None:
        # This very object has just passed the check.
        if name in last and value is last[name]:
            return
        last[name] = value
        if not stands_for(folders[name], value):
            raise Unwritable(
                index,
                f"This row has {value!r:.100} for {name!r}, but like_input=True puts it in a folder that "
                f"has {folders[name]!r}. Give the column another name, or use partition_by= instead.",
            )
        if folders[name]:
            cell = cell_of(name, value)
            _, type_name, _ = cell
            if type_name:  # None has no type.
                cells.add(cell)

    for batch in batches:
        if isinstance(batch, list):
            for index, row in enumerate(writer.rows(batch)):
                for name in folders.keys() & row.keys():
                    check(index, name, row[name])
            yield batch
        elif names := [name for name in folders if name in batch.names]:
            shares = list(batch.split(names))
            for values, _ in shares:
                for name, value in zip(names, values, strict=True):
                    check(0, name, value)
            yield from (rows for _, rows in shares)
        else:
            yield batch


class _Folders:
    """Numbers the folders that rows belong in, as they first come up."""

    def __init__(self, writer: TableWriter) -> None:
        self.numbers: dict[Folder, int] = {}
        self.begin_alike = True  # Every folder begins with a pair whose row has the same columns.
        self._first_names: list[str] | None = None
        self._writer, self._columns = writer, writer.partition_by
        self._by_values: dict[tuple[Any, ...], int] = {}

    def numbered(self, batch: PairBatch | ArrowRows) -> list[tuple[int, Any]]:
        """Return each pair, or each folder's share of a table, behind the number of its folder."""
        if not isinstance(batch, list):
            if not set(self._columns) <= set(batch.names):
                raise self._lacking_a_column(0, batch.names)
            if len(batch.names) == len(self._columns):
                raise Unwritable(0, _NO_COLUMN_LEFT)
            self.begin_alike = False
            return [(self._number(0, values), rows) for values, rows in batch.split(self._columns)]
        numbers, columns, known = [], self._columns, self._by_values
        for index, row in enumerate(self._writer.rows(batch)):
            try:
                values = tuple(map(row.__getitem__, columns))
            except KeyError:
                raise self._lacking_a_column(index, list(row)) from None
            if len(row) == len(columns):
                raise Unwritable(index, _NO_COLUMN_LEFT)
            if not _EXACT.issuperset(map(type, values)):
                numbers.append(self._number_of_row(index, values, row))
            elif values in known:
                numbers.append(known[values])
            else:
                numbers.append(known.setdefault(values, self._number_of_row(index, values, row)))
        return list(zip(numbers, batch, strict=True))

    def numbered_lines(self, batch: SpelledByFolder) -> list[tuple[int, Any]]:
        """Return each folder's lines behind its number. A new folder gets its first line as a pair."""
        items: list[tuple[int, Any]] = []
        next_new = len(self.numbers)
        firsts = self.numbered(batch.first_pairs) if batch.first_pairs else []
        for (number, pair), lines, size in zip(firsts, batch.lines, batch.first_bytes, strict=True):
            if number == next_new:
                next_new += 1
                items += [(number, pair), (number, Spelled(lines.text[size:], lines.records - 1))]
            else:
                items.append((number, lines))
        return items

    def _number_of_row(self, index: int, values: tuple[Any, ...], row: Row) -> int:
        """Return the number of a row's folder, and note the row's columns if it is the first there."""
        count = len(self.numbers)
        number = self._number(index, values)
        if number == count:
            self._first_names = self._first_names or list(row)
            self.begin_alike &= list(row) == self._first_names
        return number

    def _number(self, index: int, values: tuple[Any, ...]) -> int:
        try:
            return self.numbers.setdefault(tuple(map(cell_of, self._columns, values)), len(self.numbers))
        except ValueError as error:
            raise Unwritable(index, str(error)) from None

    def _lacking_a_column(self, index: int, names: list[str]) -> Unwritable:
        missing = next(name for name in self._columns if name not in names)
        problem = f"partition_by has {missing!r}, but this row has only the columns {names}."
        return Unwritable(index, f"{problem} A row that has no value for it needs None there.")


def _batched(items: Iterable[Any]) -> Batches:
    """Put pairs in lists again, and pass lines and shares of tables on as they are."""
    for are_pairs, alike in groupby(items, lambda item: type(item) is tuple):
        if are_pairs:
            yield from iter(lambda: list(islice(alike, BATCH_PAIRS)), [])  # noqa: B023
        else:
            yield from alike
