"""`Dataset`, whose methods each add an operation or run the dataset."""

from __future__ import annotations

import math
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, Unpack, cast, overload

from mapreduce import formats
from mapreduce.config import Mapper, OutputFormat, PathLike, Records, Step
from mapreduce.core.primitives import Selection, comparable
from mapreduce.counts import ValueCount
from mapreduce.datasets import frames, groups, joins, orders, prefixes, tables
from mapreduce.datasets.keys import Key, checked_function, checked_names, function_for
from mapreduce.datasets.keywords import (
    CallKeywords,
    JobKeywords,
    OutputKeywords,
    StepKeywords,
    checked,
    taken_from,
)
from mapreduce.datasets.labels import label_of
from mapreduce.datasets.sources import Source, as_step, reading_of, then, united
from mapreduce.datasets.writing import written
from mapreduce.reducers import Aggregate, BuiltIn, Count
from mapreduce.steps.operations import Numbering, Operation
from mapreduce.tasks.wrappers import bulk, records
from mapreduce.tasks.wrappers.base import Function, Label, Wrapper, nothing, one
from mapreduce.tasks.wrappers.groups import Counted, FirstRecord, GroupMapping

if TYPE_CHECKING:
    from mapreduce.client.result import Result
    from mapreduce.formats.delta import Mode

_T = TypeVar("_T", covariant=True)
_U = TypeVar("_U")
_V = TypeVar("_V")
Row = dict[str, Any]
_Several = Iterable[_U] | Awaitable[Iterable[_U] | None] | AsyncIterable[_U] | None

SHOWN_RECORDS = 10


class Dataset(Records, Generic[_T]):
    """A lazy, ordered sequence of records, which are any Python values.

    Make one with `read_csv`, `from_items` or the like. Its methods give new datasets, and nothing runs until
    one is written or asked for an answer. Wherever a method takes a key, that is a field's name, a tuple of
    names, or a function of the record.
    """

    def __init__(self, source: Source) -> None:
        self._source = source

    def _as_step(self) -> Step:
        return as_step(self._source)

    def _then(self, mapper: Mapper, label: Label, keywords: StepKeywords, **own: Any) -> Dataset[Any]:
        kind = CallKeywords if cast(Wrapper, mapper).may_be_concurrent else StepKeywords
        return Dataset(then(self._source, mapper, **checked(keywords, kind, label.name), **own))

    def __repr__(self) -> str:
        from mapreduce.planning.origin import origin_of

        origin = origin_of(self._as_step())
        operations = ", ".join(name for name, _ in groupby(origin.code.split(", ")))
        return f"<Dataset of {origin.input:.100}: {operations:.500}>"

    # Changing each record

    @overload
    def map(
        self, function: Callable[[_T], Awaitable[_U]], **keywords: Unpack[CallKeywords]
    ) -> Dataset[_U]: ...
    @overload
    def map(
        self, function: type[Callable[[_T], Awaitable[_U]]], **keywords: Unpack[CallKeywords]
    ) -> Dataset[_U]: ...
    @overload
    def map(self, function: type[Callable[[_T], _U]], **keywords: Unpack[CallKeywords]) -> Dataset[_U]: ...
    @overload
    def map(self, function: Callable[[_T], _U], **keywords: Unpack[CallKeywords]) -> Dataset[_U]: ...
    def map(self, function: Any, **keywords: Unpack[CallKeywords]) -> Dataset[Any]:
        """Give the function's result for each record.

        A class that has `__call__` is made once in each process, and its instance is called. Load a model so.
        The function may be `async def`. For one that calls a service, see `in_flight`, `rate` and `memo`.
        """
        label = label_of("map", checked_function(function, "map"))
        return self._then(records.Mapping(label, function), label, keywords)

    def flat_map(
        self, function: Callable[[_T], _Several[_U]] | type, **keywords: Unpack[CallKeywords]
    ) -> Dataset[_U]:
        """Give all the records that the function returns or yields for each record."""
        label = label_of("flat_map", checked_function(function, "flat_map"))
        return self._then(records.FlatMapping(label, function), label, keywords)

    def filter(
        self, predicate: Callable[[_T], object] | type, **keywords: Unpack[CallKeywords]
    ) -> Dataset[_T]:
        """Keep the records for which the predicate is true."""
        label = label_of("filter", checked_function(predicate, "filter"))
        return self._then(records.Filtering(label, predicate), label, keywords)

    def select(self, *fields: str, **keywords: Unpack[StepKeywords]) -> Dataset[Row]:
        """Give a dict of only these fields of each record, in this order."""
        if any(isinstance(field, list | tuple) for field in fields):
            raise TypeError('select() takes each name by itself, as in select("a", "b") or select(*names)')
        selection = Selection(*checked_names(fields))
        label = label_of("select", selection)
        return self._then(records.Mapping(label, selection), label, keywords)

    def map_batches(
        self,
        function: Callable[[list[_T]], _Several[_U]] | type,
        batch_size: int = 256,
        **keywords: Unpack[CallKeywords],
    ) -> Dataset[_U]:
        """Call the function on lists of up to `batch_size` records, and give those it returns or yields."""
        label = label_of("map_batches", checked_function(function, "map_batches"))
        if type(batch_size) is not int or batch_size < 1:
            raise ValueError(f"batch_size must be a whole number from 1, not {batch_size!r}")
        return self._then(bulk.BatchMapping(label, function, batch_size), label, keywords)

    def map_tables(
        self,
        function: Callable[[Any], Any] | type,
        columns: Sequence[str] | None = None,
        **keywords: Unpack[StepKeywords],
    ) -> Dataset[Row]:
        """Call the function with each `pyarrow.Table` of many records, and give the rows of its result.

        That may be a table of pyarrow, Polars, pandas or DuckDB, or None. `columns` chooses those that it
        gets.
        """
        label = label_of("map_tables", checked_function(function, "map_tables"))
        if isinstance(columns, str):
            raise TypeError(f"columns must be a list of names, such as [{columns!r}]")
        return self._then(bulk.TableMapping(label, function, columns), label, keywords)

    # Dividing

    def branch(
        self, predicate: Callable[[_T], object] | type, **keywords: Unpack[StepKeywords]
    ) -> tuple[Dataset[_T], Dataset[_T]]:
        """Return the records for which the predicate is true, and the others. A job asks once for each."""
        label = label_of("branch", checked_function(predicate, "branch"))
        judged = self._then(records.Keying(label, predicate, as_key=bool), label, keywords)._as_step()
        # As numbers, the keys False and True are 0 and 1.
        dropped = Operation(judged, records.KeyBetween(label, 0, 1))
        kept = Operation(judged, records.KeyBetween(label, 1, 2))
        return Dataset(kept), Dataset(dropped)

    def split(self, *fractions: float, seed: int = 0) -> tuple[Dataset[_T], ...]:
        """Deal the records out at random, as in `train, test = ds.split(0.9, 0.1)`. Their order stays."""
        parts = orders.random_parts(self._source, label_of("split", *fractions), fractions, seed)
        if not math.isclose(sum(fractions), 1):
            raise ValueError(f"the fractions of split() must add up to 1, and {fractions} do not")
        return tuple(map(Dataset, parts))

    def sample(self, fraction: float, seed: int = 0) -> Dataset[_T]:
        """Keep each record with this chance. The same seed keeps the same ones."""
        (part,) = orders.random_parts(self._source, label_of("sample", fraction), [fraction], seed)
        return Dataset(part)

    def limit(self, n: int) -> Dataset[_T]:
        """Keep the first `n` records. After `sort`, only so many are ever sorted."""
        return Dataset(prefixes.limited(self._source, label_of("limit", n), _checked_count(n)))

    # Grouping

    def group_by(self, key: Key[_T], **keywords: Unpack[StepKeywords]) -> Groups[_T]:
        """Group the records by a key, for `aggregate` or `map_groups`."""
        return Groups(self._source, function_for(key), checked(keywords, StepKeywords, "group_by"))

    @overload
    def count_values(self, key: None = None, **keywords: Unpack[StepKeywords]) -> Dataset[ValueCount[_T]]: ...
    @overload
    def count_values(self, key: Key[_T], **keywords: Unpack[StepKeywords]) -> Dataset[ValueCount[Any]]: ...
    def count_values(self, key: Key[_T] | None = None, **keywords: Unpack[StepKeywords]) -> Dataset[Any]:
        """Count how often each record occurs, or each key. Give named tuples of `value` and `count`."""
        function = function_for(key)
        label = label_of("count_values", *([] if key is None else [function]))
        counts = self._then(records.Keying(label, function, as_value=one), label, keywords, reducer=Count())
        return Dataset(Operation(counts._as_step(), Counted(label), name=keywords.get("name")))

    def distinct(self, key: Key[_T] | None = None, **keywords: Unpack[StepKeywords]) -> Dataset[_T]:
        """Keep the first of all the records that are equal, or that have equal keys. Their order is lost."""
        function = function_for(key)
        label = label_of("distinct", *([] if key is None else [function]))
        keying = records.Keying(label, function, as_key=comparable)
        return self._then(keying, label, keywords, reducer=FirstRecord(label))

    # Combining

    def join(
        self,
        other: Dataset[_U],
        on: Key[Any] | None = None,
        how: joins.How = "inner",
        suffix: str | None = None,
        *,
        left_on: Key[_T] | None = None,
        right_on: Key[_U] | None = None,
        memory: int | str | None = None,
        name: str | None = None,
    ) -> Dataset[Row]:
        """Give a dict of both sides' fields for each match of each record in `other`. The order stays.

        `how="left"` also keeps a record that has no match, with None for the other's fields, and `"outer"`
        does so for both sides. `"semi"` and `"anti"` give just the records that have a match, or that have
        none. A key of None matches nothing. A field that both sides have needs a `suffix` for the other's.
        """
        left_key, right_key = joins.keys_of(on, left_on, right_on)
        left, right = joins.Side(self._source, left_key), joins.Side(_source_of(other, "join"), right_key)
        return Dataset(
            joins.joined(left, right, label_of("join", left_key), how, suffix, memory=memory, name=name)
        )

    def union(self, *others: Dataset[_U]) -> Dataset[_T | _U]:
        """Give this dataset's records, and then those of each of the others."""
        sources = [self._source, *(_source_of(other, "union") for other in others)]
        return Dataset(united(label_of("union"), sources))

    # Ordering

    def sort(
        self, key: Key[_T] | None = None, reverse: bool = False, **keywords: Unpack[StepKeywords]
    ) -> Dataset[_T]:
        """Sort the records, by a key if one is given. Equal ones keep their order, and None is the least."""
        function = function_for(key)
        label = label_of("sort", *([] if key is None else [function]))
        if reverse not in (True, False):
            raise TypeError(
                f'reverse must be True or False, not {reverse!r}. For two fields, write sort(("a", "b")).'
            )
        given = checked(keywords, StepKeywords, "sort")
        return Dataset(orders.in_order(self._source, label, function, reverse=bool(reverse), **given))

    def shuffle(self, seed: int = 0, **keywords: Unpack[StepKeywords]) -> Dataset[_T]:
        """Put all the records in a random order. The same seed gives the same order."""
        given = checked(keywords, StepKeywords, "shuffle")
        return Dataset(orders.shuffled(self._source, label_of("shuffle"), seed, **given))

    def enumerate(self) -> Dataset[tuple[int, _T]]:
        """Give a tuple of each record's position, from 0, and the record."""
        label = label_of("enumerate")
        numbering = then(self._source, records.Passing(label), Numbering)
        return Dataset(Operation(numbering, records.Pairing(label)))

    # Getting answers. Each of these runs a job, and takes the keywords of `mapreduce()`.

    def __iter__(self) -> Iterator[_T]:
        return (record for _, record in _ask(self._as_step()))

    def take(self, n: int, **keywords: Unpack[JobKeywords]) -> list[_T]:
        """Return the first `n` records. It reads no more of the input than they need."""
        run = partial(_ask, **keywords)
        return prefixes.first_records(self._source, label_of("take", n), _checked_count(n), run)

    def show(self, n: int = SHOWN_RECORDS, **keywords: Unpack[JobKeywords]) -> None:
        """Print the first `n` records as a table."""
        first = self.take(_checked_count(n) + 1, **keywords)
        print(tables.as_text(first[:n], has_more=len(first) > n))

    def _repr_html_(self) -> str:
        first = self.take(SHOWN_RECORDS + 1)
        return tables.as_html(first[:SHOWN_RECORDS], has_more=len(first) > SHOWN_RECORDS)

    def count(self, **keywords: Unpack[JobKeywords]) -> int:
        """Return the number of records."""
        keying = records.Keying(label_of("count"), nothing, as_value=one)
        step = then(self._source, keying, reducer=Count(), partitions=1)
        return sum(count for _, count in _ask(step, **keywords))

    def aggregate(self, **reducers: Any) -> Row:
        """Return a dict of each reducer's result over all records, as in `aggregate(cents=Sum("cents"))`.

        Any keyword that is no reducer is one of `mapreduce()`.
        """
        options = {
            name: reducers.pop(name) for name in JobKeywords.__annotations__ if _is_option(reducers, name)
        }
        reducer, label = Aggregate(**reducers), label_of("aggregate", *reducers)
        step = groups.folded(self._source, label, nothing, reducer, partitions=1)
        results: list[Row] = [results for _, results in _ask(step, **options)]
        return results[0] if results else reducer.reduce(None, [])

    def to_arrow(self, **keywords: Unpack[JobKeywords]) -> Any:
        """Return all the records as a `pyarrow.Table`, with the columns that `write_parquet` gives."""
        return frames.arrow_table(self._source, label_of("to_arrow"), partial(_ask, **keywords))

    def to_pandas(self, **keywords: Unpack[JobKeywords]) -> Any:
        """Return all the records as a `pandas.DataFrame`. Integers stay integers, even beside None."""
        table = frames.arrow_table(self._source, label_of("to_pandas"), partial(_ask, **keywords))
        return frames.pandas_frame(table)

    def to_polars(self, **keywords: Unpack[JobKeywords]) -> Any:
        """Return all the records as a `polars.DataFrame`."""
        import polars

        table = frames.arrow_table(self._source, label_of("to_polars"), partial(_ask, **keywords))
        return polars.from_arrow(table)

    def persist(self, **keywords: Unpack[JobKeywords]) -> Dataset[_T]:
        """Run the dataset now, and return one that reads the records from this machine's scratch."""
        label = label_of("persist")
        return Dataset(reading_of(_ask(then(self._source, records.Persisting(label)), **keywords), label))

    def explain(
        self, *, slots: int | None = None, fuse: bool | None = None, compile: bool | None = None
    ) -> str:
        """Return the stages that would run, with what is fused, pruned and compiled. It runs nothing."""
        from mapreduce.client.explaining import explain

        return explain(self._as_step(), slots=slots, fuse=fuse, compile=compile)

    # Writing. The keywords are the writer's, those of `mapreduce()`, `overwrite` and `partitions`.

    @overload
    def write(
        self, path: PathLike, writer: OutputFormat, *, run: Literal[True] = ..., **keywords: Any
    ) -> Result: ...
    @overload
    def write(
        self, path: PathLike, writer: OutputFormat, *, run: Literal[False], **keywords: Any
    ) -> Step: ...
    def write(self, path: PathLike, writer: OutputFormat, *, run: bool = True, **keywords: Any) -> Any:
        """Write the records to a folder with any writer, which gets each as the value of the key None.

        With `run=False`, return a step instead, so that `mapreduce([a, b])` can write several in one job.
        """
        job, output = taken_from(keywords, JobKeywords), taken_from(keywords, OutputKeywords)
        checked(keywords, OutputKeywords, "write")
        return self._write("write", path, writer, run, job, output)

    @overload
    def write_text(self, path: PathLike, *, run: Literal[True] = ..., **keywords: Any) -> Result: ...
    @overload
    def write_text(self, path: PathLike, *, run: Literal[False], **keywords: Any) -> Step: ...
    def write_text(self, path: PathLike, *, run: bool = True, **keywords: Any) -> Any:
        """Write a line for each record: a string as it is, and all else as JSON. See `Text` and `write`."""
        return self._write_as(formats.Text, "write_text", path, run, keywords)

    @overload
    def write_csv(self, path: PathLike, *, run: Literal[True] = ..., **keywords: Any) -> Result: ...
    @overload
    def write_csv(self, path: PathLike, *, run: Literal[False], **keywords: Any) -> Step: ...
    def write_csv(self, path: PathLike, *, run: bool = True, **keywords: Any) -> Any:
        """Write a row of CSV for each record, with a column for each field. See `Csv` and `write`."""
        return self._write_as(formats.Csv, "write_csv", path, run, keywords)

    @overload
    def write_jsonl(self, path: PathLike, *, run: Literal[True] = ..., **keywords: Any) -> Result: ...
    @overload
    def write_jsonl(self, path: PathLike, *, run: Literal[False], **keywords: Any) -> Step: ...
    def write_jsonl(self, path: PathLike, *, run: bool = True, **keywords: Any) -> Any:
        """Write a line with a JSON object for each record. See `JsonLines` and `write`."""
        return self._write_as(formats.JsonLines, "write_jsonl", path, run, keywords)

    @overload
    def write_parquet(self, path: PathLike, *, run: Literal[True] = ..., **keywords: Any) -> Result: ...
    @overload
    def write_parquet(self, path: PathLike, *, run: Literal[False], **keywords: Any) -> Step: ...
    def write_parquet(self, path: PathLike, *, run: bool = True, **keywords: Any) -> Any:
        """Write a row of Parquet for each record, with a column for each field. See `Parquet` and `write`."""
        return self._write_as(formats.Parquet, "write_parquet", path, run, keywords)

    @overload
    def write_arrow(self, path: PathLike, *, run: Literal[True] = ..., **keywords: Any) -> Result: ...
    @overload
    def write_arrow(self, path: PathLike, *, run: Literal[False], **keywords: Any) -> Step: ...
    def write_arrow(self, path: PathLike, *, run: bool = True, **keywords: Any) -> Any:
        """Write a row of Arrow IPC for each record. See `ArrowIpc` and `write`."""
        return self._write_as(formats.ArrowIpc, "write_arrow", path, run, keywords)

    @overload
    def write_delta(
        self, path: PathLike, mode: Mode = ..., *, run: Literal[True] = ..., **keywords: Any
    ) -> Result: ...
    @overload
    def write_delta(
        self, path: PathLike, mode: Mode = ..., *, run: Literal[False], **keywords: Any
    ) -> Step: ...
    def write_delta(self, path: PathLike, mode: Mode = "create", *, run: bool = True, **keywords: Any) -> Any:
        """Write the records as rows of a Delta Lake table, in one transaction. See `Delta` and `write`."""
        return self._write_as(formats.Delta, "write_delta", path, run, keywords | {"mode": mode})

    @overload
    def write_webdataset(self, path: PathLike, *, run: Literal[True] = ..., **keywords: Any) -> Result: ...
    @overload
    def write_webdataset(self, path: PathLike, *, run: Literal[False], **keywords: Any) -> Step: ...
    def write_webdataset(self, path: PathLike, *, run: bool = True, **keywords: Any) -> Any:
        """Write each dict of `__key__`, and data by extension, as a sample. See `WebDataset` and `write`."""
        return self._write_as(formats.WebDataset, "write_webdataset", path, run, keywords)

    @overload
    def write_files(self, path: PathLike, *, run: Literal[True] = ..., **keywords: Any) -> Result: ...
    @overload
    def write_files(self, path: PathLike, *, run: Literal[False], **keywords: Any) -> Step: ...
    def write_files(self, path: PathLike, *, run: bool = True, **keywords: Any) -> Any:
        """Write each record's `data` to the file at its `path` within a folder. See `Files` and `write`."""
        return self._write_as(formats.Files, "write_files", path, run, keywords)

    def _write_as(
        self,
        kind: Callable[..., OutputFormat],
        operation: str,
        path: PathLike,
        run: bool,
        keywords: dict[str, Any],
    ) -> Result | Step:
        job, output = taken_from(keywords, JobKeywords), taken_from(keywords, OutputKeywords)
        return self._write(operation, path, kind(**keywords), run, job, output)

    def _write(
        self,
        operation: str,
        path: PathLike,
        writer: OutputFormat,
        run: bool,
        job: dict[str, Any],
        output: dict[str, Any],
    ) -> Result | Step:
        from mapreduce.client.job import mapreduce

        if job and not run:
            raise TypeError(f"with run=False, give {min(job)}= to mapreduce()")
        step = written(self._source, label_of(operation), path, writer, **output)
        return mapreduce(step, **job) if run else step


class Groups(Generic[_T]):
    """A dataset's records by key. The groups come in no useful order, but in the same one on every run."""

    def __init__(self, source: Source, key: Function, keywords: dict[str, Any]) -> None:
        self._source, self._key, self._keywords = source, key, keywords

    def aggregate(self, **reducers: BuiltIn) -> Dataset[Row]:
        """Give a dict for each group, as in `aggregate(orders=Count(), cents=Sum("cents"))`.

        It has the key's fields, or `key` if that is a function's, and then each reducer's result.
        """
        label = label_of("aggregate", *reducers)
        return Dataset(
            groups.aggregated(self._source, label, self._key, Aggregate(**reducers), **self._keywords)
        )

    def map_groups(
        self,
        function: Callable[[Any, Sequence[_T]], Iterable[_V] | None] | type,
        **keywords: Unpack[StepKeywords],
    ) -> Dataset[_V]:
        """Call `function(key, records)` for each group, and give the records that it returns or yields.

        A group's records are in their order. One that does not fit in memory is read from disk as it is used.
        """
        label = label_of("map_groups", checked_function(function, "map_groups"))
        given = self._keywords | checked(keywords, StepKeywords, "map_groups")
        keying = records.Keying(label, self._key)
        return Dataset(then(self._source, keying, reducer=GroupMapping(label, function), **given))


def _ask(step: Step, **keywords: Any) -> Result:
    from mapreduce.client.job import ask

    return ask(step, **keywords)


def _source_of(other: object, operation: str) -> Source:
    if not isinstance(other, Dataset):
        raise TypeError(f"{operation}() takes a dataset, such as from_items(...) gives, not {other!r:.100}")
    return other._source


def _checked_count(n: int) -> int:
    if type(n) is not int or n < 0:
        raise ValueError(f"expected a whole number of records from 0, not {n!r}")
    return n


def _is_option(keywords: dict[str, Any], name: str) -> bool:
    return name in keywords and not isinstance(keywords[name], BuiltIn)
