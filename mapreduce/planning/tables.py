"""Checks a TableMapper, and chooses the reader or feed that gives it tables."""

from collections.abc import Sequence
from importlib.util import find_spec

from mapreduce import formats
from mapreduce.config import TableMapper, overrides
from mapreduce.errors import JobFailed
from mapreduce.formats.arrow import Tables, TextTables
from mapreduce.formats.base.reader import Reader, has_own_read
from mapreduce.tasks.feeds.tables import TableFeed

LEAST_BYTES = 64 << 10
MOST_BYTES = 16 << 20  # Larger tables are no quicker, and fall out of the processor's cache.


def table_reader(mapper: TableMapper, reader: Reader, budget_bytes: int) -> Reader:
    """Return the reader that gives a TableMapper the rows of the user's reader, as tables."""
    check_table_mapper(mapper)
    name = type(mapper).__name__
    columns = None if mapper.columns is None else list(mapper.columns)
    most_bytes = _table_bytes(budget_bytes)
    kinds = formats.Csv, formats.JsonLines, formats.Lines, formats.Parquet, formats.ArrowIpc, formats.Delta
    # Tables are parsed without the reader's own methods, so a subclass that overrides them is refused.
    if has_own_read(reader) or not any(type(reader).batches is kind.batches for kind in kinds):
        raise JobFailed(
            f"{name} is a TableMapper, which reads Csv, JsonLines, Parquet, ArrowIpc, Delta or Lines, not "
            f"{type(reader).__name__}. For other readers, use a BatchMapper."
        )
    if isinstance(reader, formats.Parquet):
        return Tables(reader, columns, most_bytes)
    if isinstance(reader, formats.Lines) and columns not in (None, ["line"]):
        raise JobFailed(
            f"{name} has columns={columns}, but lines have only 'line'. Give a reader=, like Csv()."
        )
    if isinstance(reader, formats.Csv) and not (reader.header or reader.columns):
        raise JobFailed("A table's columns need names. With header=False, give them as Csv(columns=[...]).")
    if isinstance(reader, formats.JsonLines) and not (columns or reader.column_types):
        raise JobFailed(f"JSON Lines has no header. Give {name} its `columns`, or the reader its types=.")
    return TextTables(reader, columns, most_bytes)


def table_feed(columns: Sequence[str] | None, stage: str, agreed: str, budget_bytes: int) -> TableFeed:
    """Return the feed that gives a TableMapper the tables that a stage has made of pairs.

    `agreed` is the stage that has settled their columns' types.
    """
    return TableFeed(stage, agreed, None if columns is None else tuple(columns), _table_bytes(budget_bytes))


def _table_bytes(budget_bytes: int) -> int:
    return max(LEAST_BYTES, min(budget_bytes // 16, MOST_BYTES))


def check_table_mapper(mapper: TableMapper) -> None:
    """Refuse a TableMapper that could not run, or whose own code never would."""
    name = type(mapper).__name__
    if not find_spec("pyarrow"):
        raise ImportError("A TableMapper needs pyarrow. Install mapreduce with its `parquet` extra.")
    if unused := [method for method in ("map", "parse") if overrides(mapper, method)]:
        raise TypeError(f"{name} is a TableMapper, so its {unused[0]}() would never run")
    own = [
        method for method in dir(type(mapper)) if callable(getattr(type(mapper), method)) and method[0] != "_"
    ]
    odd = [method for method in own if not hasattr(TableMapper, method)]
    if odd and type(mapper).map_table is TableMapper.map_table:
        # Most likely a misspelling, which would otherwise pass every table through unchanged.
        raise TypeError(f"{name} defines {odd[0]}() but no map_table()")
    if mapper.columns is not None and not _are_names(mapper.columns):
        raise ValueError(f"{name}.columns must be a tuple of different names, not {mapper.columns!r}")
    key: object = mapper.key
    if not (isinstance(key, str | None) or (isinstance(key, tuple) and _are_names(key))):
        raise ValueError(f"{name}.key must be a column's name, a tuple of names or None, not {key!r}")


def _are_names(names: object) -> bool:
    if isinstance(names, str) or not isinstance(names, Sequence):
        return False
    return all(isinstance(name, str) for name in names) and 0 < len(set(names)) == len(names)
