"""Runs a TableMapper over a task's tables."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

from framework.errors import TaskError
from mapreduce.config import TableMapper, overrides
from mapreduce.context import count_into
from mapreduce.core.native import Collector
from mapreduce.errors import in_file, located
from mapreduce.formats.arrow.results import checked_table, key_names, read_all
from mapreduce.formats.arrow.rows import pairs_of, rows_of
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.base.writer import Writer
from mapreduce.formats.columns.origins import Origins
from mapreduce.formats.columns.table_writer import ArrowRows
from mapreduce.formats.parquet.originals import columns_of
from mapreduce.tasks.calling.errors import NOT_A_RECORDS_FAULT, describe, is_signal, user_code
from mapreduce.tasks.debugging.trial import FirstRows
from mapreduce.tasks.operators.producer import run_setup
from mapreduce.tasks.operators.rows import Mapped

SLICE_ROWS = 1 << 14  # of a result, since nested columns and some writers make objects of a whole slice


class TableMapped(Mapped):
    _first = FirstRows
    _span: Callable[[], str] = str  # the rows of the present table

    def fill(self, out: Collector) -> Iterator[None]:
        return cast(Iterator[None], self.fill_or_pass(out, None))

    def fill_or_pass(self, out: Collector, writer: Writer | None) -> Iterator[ArrowRows | None]:
        mapper, self.phase = cast(TableMapper, self._mapper), "map_table"
        for result in self._results(mapper, out):
            if result is None:
                yield None
                continue
            if self._origins and result.num_rows:
                self._origins.add(columns_of(result, key_names(mapper.key)))
            for batch in result.to_batches(SLICE_ROWS):
                with user_code("map_table", self._span, self._task):
                    rows = rows_of(batch, mapper.key, writer)
                    pairs = pairs_of(batch, mapper.key, out) if rows is None else None
                if rows:
                    self._task.stats["pairs_mapped"] += len(rows)
                    yield rows
                while pairs:
                    with user_code("map_table", self._span, self._task):
                        pairs = pairs if pairs.run() else None
                    yield None
            self._garbage.collect()
        self._task.stats["pairs_mapped"] += out.pairs

    def _note_origins(self, batch: Batch, origins: Origins) -> None:
        """Note nothing, since it is the results whose columns count."""

    def _copies(self) -> bool:
        mapper = cast(TableMapper, self._mapper)
        return mapper.key is None and not overrides(mapper, "map_table", TableMapper)

    def _results(self, mapper: TableMapper, out: Collector) -> Iterator[Any]:
        """Tables, and None at a pause in `teardown`."""
        for stretch in self._stretches():
            self._context.path = stretch.path
            with user_code("setup", self.path, self._task):
                run_setup(mapper)
            for batch in stretch.batches:
                ((_, table),) = batch.records
                self._batch = batch
                self._task.stats["records_read"] += table.num_rows
                yield from self._narrowed(table, 0)
            self._batch, self._span = None, self.path
            yield from self._teardown(mapper, out, self.path, self._task)

    def _narrowed(self, table: Any, first: int) -> Iterator[Any]:
        """If the mapper fails, it gets each half in turn, until the row that it fails on is found."""
        self._span = span = partial(self._rows, first, table.num_rows)
        result, error = self._call(table, self._task.counters)
        if error is None:
            self._has_mapped |= table.num_rows > 0
            if result is not None:
                yield self._checked(result)
            return
        message = describe(error, "map_table", span(), self._task)
        if isinstance(error, NOT_A_RECORDS_FAULT) or self._needs_no_row(table, error):
            raise TaskError(message) from error
        if table.num_rows == 1:
            self._failed(error, span())
            return
        skipped, half = self._task.skipped[self._allowance.step], table.num_rows // 2
        yield from self._narrowed(table.slice(0, half), first)
        yield from self._narrowed(table.slice(half), first + half)
        if self._task.skipped[self._allowance.step] == skipped:  # No one row is at fault.
            raise TaskError(message) from error

    def _call(self, table: Any, counters: Counter[str]) -> tuple[Any, BaseException | None]:
        """A call that fails leaves no counts behind."""
        count_into(counts := Counter[str](), self._context)
        try:
            result = read_all(cast(TableMapper, self._mapper).map_table(table))
        except BaseException as error:
            if is_signal(error):
                raise
            return None, error
        finally:
            count_into(self._task.counters, self._context)
        for name, count in counts.items():
            counters[name] += count
        return result, None

    def _needs_no_row(self, table: Any, error: BaseException) -> bool:
        """As for a misspelt column, where it would be wrong to blame a record."""
        _, other = self._call(table.slice(0, 0), Counter())
        return type(other) is type(error) and str(other) == str(error)

    def _checked(self, result: Any) -> Any:
        with user_code("map_table", self._span, self._task):
            return checked_table(result, cast(TableMapper, self._mapper).key)

    def _rows(self, first: int, count: int) -> str:
        place = in_file(self._context.path, self._batch.place(first) if self._batch else "")
        return place if count == 1 else located(f"the {count:,} rows from {place}", self.path())

    def place(self, key: Any, origin: int) -> str:
        return self._span()
