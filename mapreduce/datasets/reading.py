"""The functions that make a dataset. None reads anything until the dataset is run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, Unpack

from mapreduce import formats
from mapreduce.config import Finished, InputFormat, Items, PathLike, Records, Step
from mapreduce.datasets.dataset import Dataset
from mapreduce.datasets.keywords import ReadKeywords, checked, taken_from
from mapreduce.datasets.labels import label_of
from mapreduce.datasets.sources import Reading
from mapreduce.steps.operations import Operation
from mapreduce.tasks.wrappers.files import AsFile, WithPath
from mapreduce.tasks.wrappers.records import Pairing

Paths = (
    PathLike | Iterable[PathLike] | Finished
)  # files, folders, patterns or URLs, or an earlier job's output
_T = TypeVar("_T")


def read_text(path: Paths, **keywords: Any) -> Dataset[str]:
    """Read each line of some files as a string, without its end.

    The keywords are those of `Lines`, and `encoding`, `errors`, `skip_bad_records` and `split_size`.
    """
    options = taken_from(keywords, ReadKeywords)
    return _read("read_text", path, formats.Lines(**keywords), None, options)


def read_csv(path: Paths, *, path_field: str | None = None, **keywords: Any) -> Dataset[dict[str, Any]]:
    """Read each row of some CSV files as a dict. Its cells are strings, unless `types=` says otherwise.

    `path_field` names a field for each row's file. The other keywords are those of `Csv`, and `encoding`,
    `errors`, `skip_bad_records` and `split_size`.
    """
    options = taken_from(keywords, ReadKeywords)
    return _read("read_csv", path, formats.Csv(**keywords), path_field, options)


def read_jsonl(path: Paths, *, path_field: str | None = None, **keywords: Any) -> Dataset[dict[str, Any]]:
    """Read each line of some JSON Lines files as a dict, or whatever other value it holds.

    `path_field` names a field for each dict's file. The other keywords are those of `JsonLines`, and
    `encoding`, `errors`, `skip_bad_records` and `split_size`.
    """
    options = taken_from(keywords, ReadKeywords)
    return _read("read_jsonl", path, formats.JsonLines(**keywords), path_field, options)


def read_parquet(path: Paths, *, path_field: str | None = None, **keywords: Any) -> Dataset[dict[str, Any]]:
    """Read each row of some Parquet files as a dict. Columns that no later operation uses are not read.

    `path_field` names a field for each row's file. The other keywords are those of `Parquet`, and
    `skip_bad_records` and `split_size`.
    """
    options = taken_from(keywords, ReadKeywords)
    return _read("read_parquet", path, formats.Parquet(**keywords), path_field, options)


def read_arrow(path: Paths, *, path_field: str | None = None, **keywords: Any) -> Dataset[dict[str, Any]]:
    """Read each row of some Arrow IPC or Feather files as a dict. The keywords are as for `read_parquet`."""
    options = taken_from(keywords, ReadKeywords)
    return _read("read_arrow", path, formats.ArrowIpc(**keywords), path_field, options)


def read_delta(
    path: PathLike,
    version: int | None = None,
    *,
    columns: Sequence[str] | None = None,
    **keywords: Unpack[ReadKeywords],
) -> Dataset[dict[str, Any]]:
    """Read each row of a Delta Lake table as a dict. `version` is by default the latest when a job starts."""
    options = checked(keywords, ReadKeywords, "read_delta")
    return _read("read_delta", path, formats.Delta(version=version, columns=columns), None, options)


def read_sql(
    url: PathLike,
    table_or_query: str,
    split_by: str | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    **keywords: Unpack[ReadKeywords],
) -> Dataset[dict[str, Any]]:
    """Read each row of a database's table, or of a query, as a dict.

    Tasks read ranges of the column `split_by`, which by default is a table's primary key. `parameters` are
    bound to a query's `:names`.
    """
    rows = formats.Sql(url, table_or_query, split_by, parameters=parameters)
    return Dataset(
        Reading(label_of("read_sql"), rows, has_tables=False, **checked(keywords, ReadKeywords, "read_sql"))
    )


def read_warc(
    path: Paths, *, path_field: str | None = None, **keywords: Unpack[ReadKeywords]
) -> Dataset[dict[str, Any]]:
    """Read each page of some WARC or WET files as a dict: `url`, `date`, `content_type`, `status`, `data`."""
    return _read("read_warc", path, formats.Warc(), path_field, checked(keywords, ReadKeywords, "read_warc"))


def read_webdataset(
    path: Paths, *, path_field: str | None = None, **keywords: Unpack[ReadKeywords]
) -> Dataset[dict[str, Any]]:
    """Read each sample of some WebDataset shards as a dict of `__key__`, and bytes by extension."""
    options = checked(keywords, ReadKeywords, "read_webdataset")
    return _read("read_webdataset", path, formats.WebDataset(), path_field, options)


def read_files(path: Paths, *, binary: bool = True, **keywords: Any) -> Dataset[dict[str, Any]]:
    """Read each file as a dict of its `path` and its `data`, which is bytes, or with `binary=False` text.

    The other keywords are those of `WholeFile`, and `encoding`, `errors` and `skip_bad_records`.
    """
    options = taken_from(keywords, ReadKeywords)
    reader = formats.WholeFile(binary=binary, **keywords)
    return Dataset(Operation(_checked(path), AsFile(label_of("read_files")), reader=reader, **options))


def read(
    path: Paths, reader: InputFormat, *, path_field: str | None = None, **keywords: Unpack[ReadKeywords]
) -> Dataset[Any]:
    """Read the values that any reader gives, such as `Xml("item")` or one of your own."""
    return _read("read", path, reader, path_field, checked(keywords, ReadKeywords, "read"))


def from_items(items: Iterable[_T]) -> Dataset[_T]:
    """Make a dataset of values that this program holds. An iterator is read to its end at once."""
    if hasattr(items, "itertuples"):  # It would give its column names.
        raise TypeError('for the rows of a DataFrame, write from_items(frame.to_dict("records"))')
    listed = list(items) if isinstance(items, Iterator) else items
    return Dataset(Reading(label_of("from_items"), Items(listed)))


def from_step(step: Step | Finished) -> Dataset[tuple[Any, Any]]:
    """Make a dataset of the `(key, value)` tuples that a `MapReduce`, a `GraphJob` or a `Result` gives."""
    if not isinstance(step, Step | Finished):
        raise TypeError(f"from_step() takes a MapReduce, a GraphJob or a Result, not {step!r:.100}")
    return Dataset(Operation(step, Pairing(label_of("from_step"))))


def _read(
    operation: str, path: Paths, reader: InputFormat, path_field: str | None, options: dict[str, Any]
) -> Dataset[Any]:
    label = label_of(operation)
    if path_field is not None:
        if not isinstance(path_field, str):
            raise TypeError(f"path_field must be a field's name, not {path_field!r}")
        return Dataset(Operation(_checked(path), WithPath(label, path_field), reader=reader, **options))
    # JSON Lines has no header, so only a look at all its records can find a table's columns.
    has_tables = type(reader).__name__ in ("ArrowIpc", "Csv", "Delta", "Parquet", "Lines") or bool(
        getattr(reader, "column_types", None)
    )
    return Dataset(Reading(label, _checked(path), has_tables=has_tables, reader=reader, **options))


def _checked(path: Paths) -> Paths:
    has_pairs = isinstance(path, Finished) and path.has_pairs
    if has_pairs or isinstance(path, Step | Records | Items | dict):
        raise TypeError(
            f"expected paths or URLs, not a {type(path).__name__}. See from_step() and from_items()."
        )
    return path
