"""Makes data frames of a dataset's records, by way of Parquet files in scratch."""

from typing import TYPE_CHECKING, Any

from mapreduce.datasets.sources import Source
from mapreduce.datasets.writing import written
from mapreduce.errors import JobFailed
from mapreduce.tasks.wrappers.base import Label

if TYPE_CHECKING:
    from mapreduce.datasets.prefixes import Run


def arrow_table(source: Source, label: Label, run: "Run") -> Any:
    """Return all of a source's records as one `pyarrow.Table`."""
    import pyarrow
    from pyarrow import parquet

    from framework.home.folders import Home
    from framework.home.scratch import Scratch
    from mapreduce.formats import Parquet
    from mapreduce.formats.parquet.writing import MISFIT_REMEDIES

    scratch = Scratch(Home().scratch_root(None))
    folder = scratch.path / "table"
    try:
        result = run(written(source, label, folder, Parquet(compression=None)))
        if not result.stats.get("records_written"):
            return pyarrow.table({})
        return pyarrow.concat_tables(parquet.ParquetFile(part).read() for part in result.files)
    except JobFailed as error:
        # The user has chosen neither the writer nor the folder.
        message = str(error).replace(f"\nNothing was written to {folder}.", "")
        message = message.replace("writing Parquet", "making a table", 1)
        error.args = (message.replace(MISFIT_REMEDIES, "Convert or round the values first."),)
        raise
    finally:
        scratch.remove()


def pandas_frame(table: Any) -> Any:
    """Return a table as a DataFrame. A column of integers or bools that has nulls keeps its type."""
    import pandas
    from pyarrow import types

    from mapreduce.formats.parquet import tensors

    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and (types.is_integer(column.type) or types.is_boolean(column.type)):
            # Given an array of NumPy's, pandas chooses its own type of that width that can hold nulls.
            nullable = pandas.array(column.slice(0, 0).to_numpy()).dtype
            frame[name] = nullable.__from_arrow__(column)
        elif tensors.is_fixed(column.type) or tensors.is_ragged(column.type):
            frame[name] = pandas.Series(tensors.arrays_in(column.combine_chunks()), dtype=object)
        elif types.is_nested(column.type):
            # pyarrow would make arrays of lists, and floats of their integers.
            frame[name] = pandas.Series(column.to_pylist(), dtype=object)
    return frame
