"""Runs a TableMapper, which takes and gives Arrow tables.

When a call fails, the base class calls the mapper again on halves of the table, to find the bad row. `rows`
are the positions in the table that one call is given.
"""

from collections.abc import Iterator
from typing import Any, cast

from mapreduce.config import Pair, TableMapper
from mapreduce.context import use_context
from mapreduce.core.native import Collector
from mapreduce.errors import in_file, located
from mapreduce.formats.arrow.results import checked_table, key_names, read_all
from mapreduce.formats.arrow.rows import pairs_of, rows_of
from mapreduce.formats.base.writer import Writer
from mapreduce.formats.columns.table_writer import ArrowRows
from mapreduce.formats.parquet.originals import columns_of
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.operators.bulk import BulkOperator
from mapreduce.tasks.wrappers.base import Wrapper

# A result is emitted in slices of this many rows, since nested columns and some writers make objects of a
# whole slice.
SLICE_ROWS = 1 << 14


class TableOperator(BulkOperator):
    """Calls `map_table`. Its results go to a table writer as they are, and to anything else as pairs."""

    _mapper: TableMapper
    _table: Any
    _writer: Writer | None = None
    _rows = range(0)  # the rows of `_table` that the latest call was given

    def fill(self, out: Collector) -> Iterator[None]:
        return cast(Iterator[None], self.fill_for(out, None))

    def fill_for(self, out: Collector, writer: Writer | None) -> Iterator[ArrowRows | None]:
        """Map all the tables. Yield results as rows if `writer` takes them so, or else add pairs to `out`."""
        self._writer = writer
        for stretch in self._stretches():
            self._setup()
            for batch in stretch.batches:
                ((_, self._table),) = batch.records
                self._batch = batch
                yield from self._map_bulk(range(self._table.num_rows), out)
                self._count_read(self._table.num_rows)
            self._batch, self._rows = None, range(0)
            yield from self._teardown(self._mapper, out, self.path, self._task)
        self._task.stats["pairs_mapped"] += out.pairs

    def place(self, key: Any, origin: int) -> str:
        """Say where a pair came from. Only the rows of the whole call are known."""
        return self._latest_place()

    def _call(self, rows: range) -> Any:
        self._rows = rows
        use_context(self._context)
        table = self._table.slice(rows.start, len(rows))
        return self._guarded(rows, lambda: read_all(self._mapper.map_table(table)))

    def _original(self, row: int) -> Pair:
        return None, self._table.slice(row, 1).to_pylist()[0]

    def _call_to_the_end(self, rows: range) -> Any:
        """Call the mapper and let it do all its work, which `_call` does already."""
        return self._call(rows)

    def _emit(self, result: Any, out: Collector) -> Iterator[ArrowRows | None]:
        """Check a call's result, and hand it on in slices: as rows for the writer, or else as pairs."""
        if result is None:
            return
        key = self._mapper.key
        with user_code(self.phase, self._latest_place, self._task):
            table = checked_table(result, key)
        if table.num_rows and (origins := self._settings.origins(self._task)):
            origins.add(columns_of(table, None if self._gives_dicts else key_names(key)))
        for batch in table.to_batches(SLICE_ROWS):
            with user_code(self.phase, self._latest_place, self._task):
                rows = rows_of(batch, key, self._writer, as_dicts=self._gives_dicts)
            if rows is None:
                yield from self._emit_as_pairs(batch, out)
            elif rows:
                self._task.stats["pairs_mapped"] += len(rows)
                yield rows
        self._garbage.collect()

    def _emit_as_pairs(self, batch: Any, out: Collector) -> Iterator[None]:
        with user_code(self.phase, self._latest_place, self._task):
            pairs = pairs_of(batch, self._mapper.key, out, as_dicts=self._gives_dicts)
        is_paused = True
        while is_paused:
            with user_code(self.phase, self._latest_place, self._task):
                is_paused = pairs.run()
            yield

    @property
    def _gives_dicts(self) -> bool:
        """Whether a row is a dict even if it has only one column, as in a dataset."""
        return isinstance(self._mapper, Wrapper)

    def _latest_place(self) -> str:
        return self._place_of(self._rows)

    def _place_of(self, rows: range) -> str:
        if not (rows and self._batch):
            return self.path()
        first = in_file(self._stretch.path, self._batch.place(rows.start))
        return first if len(rows) == 1 else located(f"the {len(rows):,} rows from {first}", self.path())

    def _why_no_search(self, rows: range, error: BaseException) -> str | None:
        """Blame no row for an error that an empty table causes too, such as a misspelt column.

        Returns None if the bad row may be looked for, and otherwise "", as there is nothing to add to the
        error.
        """
        other = self._error_of(range(0))
        return "" if type(other) is type(error) and str(other) == str(error) else None
