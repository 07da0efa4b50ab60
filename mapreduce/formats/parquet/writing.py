"""Writes rows as a Parquet part, and rewrites parts so that all those of a table have the same columns.

A misfit is a value or a column that does not fit the types that it must have. A `Table` only describes a
written part, by its schema and codec. The rows themselves are in Arrow tables.
"""

import io
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby, islice
from typing import IO, Any

import pyarrow
from pyarrow import ipc, parquet

from framework.errors import TaskError
from framework.executor.spills import Spills
from framework.executor.spools import Spool
from mapreduce.formats.base.writer import Table
from mapreduce.formats.columns.hive import cell_of
from mapreduce.formats.columns.origins import EMPTY_COPY, KEY, NAMED, ORIGINS, VALUE
from mapreduce.formats.columns.table_writer import ArrowRows, Row
from mapreduce.formats.parquet.casts import cast, cast_table
from mapreduce.formats.parquet.columns import column
from mapreduce.formats.parquet.extensions import read_schema
from mapreduce.formats.parquet.ipc import FILE_MARK
from mapreduce.formats.parquet.options import ParquetOptions
from mapreduce.formats.parquet.originals import as_original
from mapreduce.formats.parquet.schemas import GIVEN, Misfit, as_given, common_schema, in_column, stored_schema
from mapreduce.storage.commits import Siblings

BATCH_ROWS = 4096
BATCH_BYTES = 1 << 20
GROUP_ROWS = 1 << 17
GROUP_BYTES = 32 << 20
MISFIT_REMEDIES = (
    'Convert or round the values, give a type as in Parquet(types={"price": "double"}), '
    "or use writer=Pickle()."
)


def write_rows(
    options: ParquetOptions, rows: Iterator[Row | ArrowRows], stream: IO[bytes], spills: Spills
) -> Table:
    """Write one part, and describe it for the commit.

    Its columns are known for sure only after its last row. So row groups go to a spool, and to a new one
    whenever they need other types. If there were several, all are written again with the last types.
    """
    schema, form = pyarrow.schema([]), Table(codec=options.codec or "none", is_ipc=options.is_ipc)

    def groups() -> Iterator[Any]:
        nonlocal schema
        for tables in _batches_by_group(options, rows):
            schema = common_schema([schema, *(table.schema for table in tables)])
            stored = stored_schema(schema)
            yield pyarrow.concat_tables([cast_table(table, stored) for table in tables]).combine_chunks()

    with refusing_misfits(), ExitStack() as stack:
        spools: list[IO[bytes]] = []
        for stored, alike in groupby(groups(), lambda group: group.schema):
            # A partitioned output may have thousands of small parts, which then need no second file.
            with Spool(spills, "rows", BATCH_BYTES) as spool:
                _write(alike, stored, form, spool)
                spools.append(stack.enter_context(spool.reader()))
        if len(spools) == 1:
            shutil.copyfileobj(spools[0], stream)
        else:
            _write(chain.from_iterable(map(_row_groups, spools)), stored_schema(schema), form, stream)
    return form._replace(schema=schema.serialize().to_pybytes())


class Agreement:
    """Holds the columns that all parts of a table get.

    The parts must agree, since other programs would cast each part to the types of the first.
    """

    def __init__(self, schema: Any) -> None:
        self._schema = schema

    @staticmethod
    def among(tables: Iterable[Table]) -> "Agreement":
        """Agree on every column of any of these parts, with types that hold all their values."""
        with refusing_misfits():
            return Agreement(stored_schema(common_schema(map(_schema_of, dict.fromkeys(tables)))))

    def table_like(self, table: Table) -> Table:
        """Describe a part once it has been rewritten."""
        given = pyarrow.schema(map(as_given, self._schema))
        return table._replace(schema=given.serialize().to_pybytes())

    def empty_file(self, *, is_ipc: bool = False) -> bytes:
        """Return a file that has these columns and no rows."""
        stream = io.BytesIO()
        _write([], self._schema, Table(codec="none", is_ipc=is_ipc), stream)
        return stream.getvalue()

    def holds_for(self, table: Table) -> bool:
        """Return whether a part has these very columns, and so need not be rewritten."""
        return bool(stored_schema(_schema_of(table)) == self._schema)

    def rewrite(self, table: Table, original: IO[bytes], stream: IO[bytes]) -> None:
        """Copy the part `original` to `stream`, with these columns."""
        with refusing_misfits():
            _write(_row_groups(original), self._schema, table, stream)


class TableAgreement(Agreement):
    """Holds the columns of an existing table, whose own parts cannot be changed.

    It fails the job if the new parts, `tables`, do not fit them. `name` is the output's, for that error.
    """

    def __init__(self, siblings: Siblings, tables: Iterable[Table], name: str) -> None:
        super().__init__(parquet.read_schema(pyarrow.BufferReader(siblings.empty_table)).remove_metadata())
        self._name, self._values = name, siblings.values
        with self._refusing():
            for own in map(_schema_of, dict.fromkeys(tables)):
                for field in own:
                    self._check(field)

    def _check(self, field: Any) -> None:
        """Raise Misfit unless the table, or the output folder's name, has a place for a new part's column."""
        if field.name not in self._schema.names:
            if field.name not in self._values:
                raise Misfit(f"they have a column {field.name!r}, which it lacks")
            return
        theirs = self._schema.field(field.name)
        if pyarrow.types.is_null(theirs.type) and theirs.type != field.type:
            raise Misfit(f"its column {field.name!r} has no type, since it was first written with only None")
        # This refuses text for numbers, which a cast would parse.
        common_schema([pyarrow.schema([theirs]), pyarrow.schema([field])])

    def rewrite(self, table: Table, original: IO[bytes], stream: IO[bytes]) -> None:
        """Copy a part with the table's columns. Its rows must match the values in its folder's name."""
        with self._refusing():
            _write(map(self._in_its_folder, _row_groups(original)), self._schema, table, stream)

    def _in_its_folder(self, rows: Any) -> Any:
        """Return the rows, having checked the columns that only the output folder's name will hold."""
        for name in (self._values.keys() & rows.column_names) - set(self._schema.names):
            for value in rows[name].unique().to_pylist():
                _, _, text = cell_of(name, value)
                if text != self._values[name]:
                    raise Misfit(
                        f"a row has {value!r} for {name!r}, and its folder has {self._values[name]!r}"
                    )
        return rows

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Turn a misfit into the job's failure, with the advice for an existing table."""
        try:
            yield
        except (Misfit, ValueError, pyarrow.ArrowException) as error:
            raise TaskError(
                f"Job failed: cannot write to {self._name}: this run's rows do not fit the table's other "
                f"partitions: {str(error).rstrip('.')}.\nGive the rows the table's columns. "
                "To change those, copy the table with a job whose writer has the types= that you want."
            ) from None


def _schema_of(table: Table) -> Any:
    return read_schema(table.schema)


def _batches_by_group(options: ParquetOptions, rows: Iterator[Row | ArrowRows]) -> Iterator[list[Any]]:
    """Yield the tables of each row group. There is at least one group, even with no rows.

    The groups are cut by the rows alone, so that the bytes are the same however the rows arrive.
    """
    tables: list[Any] = []
    held_rows = held_bytes = 0
    any_group = False
    for table in as_tables(options, rows):
        tables.append(table)
        held_rows, held_bytes = held_rows + len(table), held_bytes + table.nbytes
        if held_rows >= GROUP_ROWS or held_bytes >= GROUP_BYTES:
            yield tables
            tables, held_rows, held_bytes = [], 0, 0
            any_group = True
    if tables:
        yield tables
    elif not any_group:
        yield [_no_rows(options)]


def _no_rows(options: ParquetOptions) -> Any:
    """Return an empty table, with the input's columns if it is a plain copy, and else the writer's."""
    copied = ORIGINS.get().get(EMPTY_COPY, "schema")
    if copied and not (options.columns or options.types or options.key or options.value):
        return pyarrow.schema(map(as_given, read_schema(copied))).empty_table()
    return _table([], options.columns or list(options.types) or options.default_columns(), options)


def as_tables(options: ParquetOptions, rows: Iterator[Any]) -> Iterator[Any]:
    """Yield the rows as tables: each `ArrowRows` whole, and dicts in runs of about `BATCH_BYTES`."""

    def table_of(chunk: list[Row] | ArrowRows, names: list[str]) -> Any:
        if options.columns and (unknown := [name for name in names if name not in options.columns]):
            raise Misfit(f"a row has {unknown[0]!r}, which is not among columns={options.columns}")
        return _table(chunk, options.stored(options.columns or [*names, *options.types]), options)

    step = 1  # It begins small, since nothing is known yet of a row's size.
    for kind, alike in groupby(rows, type):
        if not issubclass(kind, dict):
            yield from (table_of(whole, whole.names) for whole in alike)
            continue
        while chunk := list(islice(alike, step)):
            table = table_of(chunk, list(dict.fromkeys(chain.from_iterable(chunk))))
            yield table
            step = min(BATCH_ROWS, step * 4, BATCH_BYTES * len(chunk) // (table.nbytes + 1) + 1)


def _table(rows: list[Row] | ArrowRows, names: list[str], options: ParquetOptions) -> Any:
    """Return these columns of the rows as a table.

    A column has the type that the user gave, or else the type that it was read with if the values fit that,
    or else the type of its values.
    """
    if not names:
        raise Misfit("a row has no column")
    fields, arrays = [], []
    for name in dict.fromkeys(names):
        given = options.types.get(name)
        with in_column(name):
            if isinstance(rows, list):
                array = column([row.get(name) for row in rows], given)
            else:
                array = rows.column(name)
            if given is None:
                field, array = as_original(name, array, _origin_of(name, options))
            else:
                field, array = pyarrow.field(name, given, metadata=GIVEN), cast(array, given)
        fields.append(field)
        arrays.append(array)
    return pyarrow.table(arrays, schema=pyarrow.schema(fields))


def _origin_of(name: str, options: ParquetOptions) -> bytes | None:
    """Return the serialised Arrow field that this column's values were read as, if that is known."""
    origins = ORIGINS.get()
    if name == options.value:
        return origins.get(VALUE, "field") or origins.get(NAMED, name)
    if not isinstance(options.key, str | None) and name in options.key:
        return origins.get(KEY, options.key.index(name)) or origins.get(NAMED, name)
    if isinstance(options.key, str):
        # A key is one column such as `key`, or is spread over `key_1`, `key_2` and so on.
        match = re.fullmatch(rf"{re.escape(options.key)}(?:_(\d+))?", name)
        if match:
            position = int(match[1]) - 1 if match[1] else 0
            return origins.get(KEY, position) or origins.get(NAMED, name)
    return origins.get(NAMED, name)


def _write(groups: Iterable[Any], schema: Any, form: Table, stream: IO[bytes] | Spool) -> None:
    """Write a file with this schema, in the format and codec of `form`, from a table for each row group."""
    if form.is_ipc:  # Such a file can have only one dictionary for a column.
        schema = pyarrow.schema(
            field.with_type(field.type.value_type) if pyarrow.types.is_dictionary(field.type) else field
            for field in schema
        )
        options = ipc.IpcWriteOptions(
            compression=None if form.codec == "none" else form.codec, use_threads=False
        )
        file = ipc.new_file(stream, schema, options=options)
    else:
        file = parquet.ParquetWriter(stream, schema, compression=form.codec, write_page_checksum=True)
    with file:
        for group in groups:
            file.write_table(cast_table(group, schema))


def _row_groups(source: IO[bytes]) -> Iterator[Any]:
    """Yield a table for each row group of a file that `_write` has made."""
    source.seek(0)
    if source.read(len(FILE_MARK)) == FILE_MARK:
        with ipc.open_file(source) as file:
            for index in range(file.num_record_batches):
                yield pyarrow.Table.from_batches([file.get_batch(index)])
        return
    with parquet.ParquetFile(source, page_checksum_verification=True) as file:
        for index in range(file.num_row_groups):
            yield file.read_row_group(index, use_threads=False)


@contextmanager
def refusing_misfits() -> Iterator[None]:
    """Turn a `Misfit`, a value that its column cannot hold unchanged, into the job's failure with advice."""
    try:
        yield
    except (Misfit, pyarrow.ArrowException) as error:
        raise TaskError(
            f"Job failed writing Parquet: {str(error).rstrip('.')}.\nA column has one type, which must hold "
            f"each value unchanged. {MISFIT_REMEDIES}"
        ) from None
