"""What a user writes: a Mapper, a Reducer, and the MapReduce that says what to run them on."""

from __future__ import annotations

import codecs
import inspect
import io
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeVar, cast

from mapreduce.context import Context
from mapreduce.errors import JobFailed
from mapreduce.generics import Generic, Key, KeyOut, Table, TableOut, Value, ValueOut
from mapreduce.sizes import parse_rate, parse_size

__all__ = ["BatchMapper", "Items", "MapReduce", "Mapper", "Reducer", "Sorted", "TableMapper"]

Pair = tuple[Any, Any]
PathLike = str | os.PathLike[str]
MOST_PARTITIONS = 65_536
MOST_IN_FLIGHT = 100_000
LEAST_FRACTION = 0.001
# The user's methods that tasks call for each record or group.
WORKING_METHODS = ("map_table", "map_batch", "map", "reduce", "compute")
# With any of these, a step's mappers are called by the concurrent operator.
CALL_KEYWORDS = ("in_flight", "rate", "retries", "memo")
# All of the user's methods that tasks call.
METHODS = ("setup_process", "setup", "parse", *WORKING_METHODS, "groupby", "teardown")


class Code:
    """What mappers and reducers have in common. Each task starts from a copy of the submitted object.

    One that has `setup_process` is copied once for each task process, and lasts as long as that.
    """

    # Only the classes that run an mrjob script set these.
    _runs_alone = False  # It takes over its process's streams, variables and folder, so it is never fused.
    _is_undivided = False  # It may keep state, so it gets each file whole.
    _reads_in_given_order = False  # Its input paths are read in the order given, and not sorted together.

    @cached_property
    def context(self) -> Context:
        """What this code can know of its job. Outside a job, as in a unit test, it is a stand-alone one."""
        return Context()

    def setup_process(self) -> None:
        """Prepare once in each task process, before its first task of this step. Load a model here."""

    def setup(self) -> None:
        """Prepare at least once for each input file, and for each partition. Open connections here."""

    def teardown(self) -> Iterable[Pair] | None:
        """Clean up after each split or partition, and return or yield any last pairs."""
        return None


class Mapper(Code, Generic[Key, Value, KeyOut, ValueOut]):
    """Turns each record into any number of (key, value) pairs. Subclass it, and override `map`."""

    def parse(self, lines: Iterator[Any]) -> Iterable[tuple[Key, Value]]:
        """Turn lines, which come without their ends, into (key, value) records.

        A mapper that overrides this gets each file whole, unless the job gives `split_size`.
        """
        return cast(Iterable[Pair], enumerate(lines, 1))

    def map(self, key: Key, value: Value) -> Iterable[tuple[KeyOut, ValueOut]] | None:
        """Return or yield (key, value) pairs. Each is copied as it is yielded or returned."""
        pair: Pair = key, value
        return [pair]

    def groupby(self, pairs: list[tuple[KeyOut, ValueOut]]) -> Iterable[Pair] | Mapping[Any, Iterable[Any]]:
        """Regroup a batch of this mapper's output, and return pairs or a mapping of key to values."""
        return pairs


class TableMapper(Mapper, Generic[Table, TableOut]):
    """A mapper of many rows at once, as Arrow tables. It needs pyarrow."""

    columns: Sequence[str] | None = None  # the columns to read; by default, all
    key: str | tuple[str, ...] | None = None  # the column or columns of each result that are the key

    def map_table(self, table: Table) -> TableOut | None:
        """Turn a `pyarrow.Table` into any table with the Arrow C stream interface, or None for no rows."""
        return cast(TableOut, table)


class BatchMapper(Mapper[Key, Value, KeyOut, ValueOut]):
    """Maps many records in one call, as a model wants them."""

    batch_size: int = 256

    def map_batch(self, keys: list[Key], values: list[Value]) -> Iterable[tuple[KeyOut, ValueOut]] | None:
        """Return or yield (key, value) pairs. `context.paths` has each record's file."""
        return cast(Iterable[Pair], zip(keys, values, strict=True))


class Reducer(Code, Generic[Key, Value, ValueOut]):
    """Turns all the values of each key into a result. Subclass it, and override `reduce`."""

    def reduce(self, key: Key, values: Sequence[Value]) -> ValueOut | Iterator[Pair] | None:
        """Return the key's one value, or None to drop the key; or yield any number of (key, value) pairs."""
        return ((key, value) for value in values)


class Items:
    """Input from memory. Each item is a record whose key is its position, from 1."""

    def __init__(self, iterable: Iterable[Any]) -> None:
        if hasattr(iterable, "itertuples"):  # it would give its column names
            raise TypeError("for the rows of a DataFrame, write Items(frame.itertuples(name=None))")
        self._iterable = iterable
        self._taken = False

    @property
    def is_iterator(self) -> bool:
        return isinstance(self._iterable, Iterator)

    def take(self) -> Iterable[Any]:
        """Return the items for one step to read. An iterator can be taken only once."""
        if self._taken and self.is_iterator:
            # A second job would silently get no input.
            raise JobFailed(
                "These Items are an iterator that another step or job has used up. Give them as a list."
            )
        self._taken = True
        return self._iterable


class Finished(ABC):
    """The part of an earlier job's result that a step needs in order to take it as its input."""

    files: list[str]

    @property
    @abstractmethod
    def has_pairs(self) -> bool:
        """Whether this program holds its pairs, which are otherwise in its files."""

    @abstractmethod
    def __iter__(self) -> Iterator[Pair]: ...


class Records(ABC):
    """The part of a dataset that a step needs in order to take it as its input."""

    @abstractmethod
    def _as_step(self) -> Step:
        """Return the step whose values are the records."""


class Sorted:
    """A partitioner that gives parts of about equal size which, read in order, are in one total order."""


class InputFormat:
    """What `reader=` takes. To write one, subclass `mapreduce.formats.Reader`."""


class OutputFormat:
    """What `writer=` takes. To write one, subclass `mapreduce.formats.Writer`."""


@dataclass(eq=False, kw_only=True)
class Step:
    """A MapReduce or a GraphJob, with the keywords that both take."""

    name: str | None = None
    side: Mapping[str, Step] | None = None
    partitions: int | None = None
    split_size: int | str | None = None
    memory: int | str | None = None
    overwrite: bool | Literal["partitions"] = False
    encoding: str = "utf-8"
    errors: str = "strict"
    reader: InputFormat | Mapping[Any, InputFormat] | None = None
    writer: OutputFormat | None = None
    files: Sequence[PathLike] = ()
    skip_bad_records: int = 0
    task_timeout: float | None = None
    speculate: bool = True
    concurrency: int | None = None
    needs: Mapping[str, float] | None = None

    has_keys: ClassVar[bool] = True  # False for a dataset's step, whose pairs' keys are all None

    def checked(self) -> MapReduce:
        """Check its settings, which may have been changed, and return them as those of a MapReduce."""
        raise NotImplementedError

    def sources(self) -> Mapping[Any, object]:
        """Return each input, with the user's code that reads it."""
        raise NotImplementedError

    def earlier(self) -> list[Step]:
        """Return the steps that it reads."""
        return [step for step in (*self.sources(), *(self.side or {}).values()) if isinstance(step, Step)]


@dataclass(eq=False)
class MapReduce(Step):
    """A job, or a step of one. docs/reference/api.md describes each field."""

    input: (
        PathLike
        | Iterable[PathLike]
        | Items
        | Step
        | Finished
        | Records
        | Mapping[Any, Mapper | Callable[[Any, Any], Any] | None]
    )
    mapper: Mapper | Callable[[Any, Any], Any] | None = None
    reducer: Reducer | Callable[[Any, Any], Any] | None = None
    output_folder: PathLike | None = None
    _: KW_ONLY
    combiner: Reducer | Callable[[Any, Any], Any] | None = None
    partitioner: Sorted | Callable[[Any], str | int] | None = None
    sort_key: Callable[[Any], Any] | None = None
    sort_values: bool | Callable[[Any], Any] = False
    cache: bool = False
    in_flight: int | None = None
    rate: str | None = None
    retries: int = 0
    memo: PathLike | None = None
    record_timeout: float | None = None
    bad_records: PathLike | None = None

    def __post_init__(self) -> None:
        self.checked()

    def mappers(self) -> dict[Any, Mapper]:
        """Return each input, with its mapper."""
        if not isinstance(self.input, Mapping):
            source = tuple(self.input) if isinstance(self.input, list) else self.input
            return {source: as_code(self.mapper, Mapper, "mapper")}
        if self.mapper is not None:
            raise TypeError(
                "with {input: mapper} as the input, leave the mapper out and give reducer= by name"
            )
        return {source: as_code(mapper, Mapper, "mapper") for source, mapper in self.input.items()}

    def sources(self) -> Mapping[Any, object]:
        return self.mappers()

    def _keep_no_bad_records(self) -> None:
        """Pass over as many bad records as before, but write them nowhere. That suits a run on some input."""
        if self.bad_records is not None:
            self.skip_bad_records, self.bad_records = self.skip_bad_records or sys.maxsize, None

    def shuffles(self) -> bool:
        """Return whether its pairs are grouped by key, for a reducer or to put them in order."""
        return self.reducer is not None or bool(self.partitioner or self.sort_key or self.sort_values)

    def checked(self) -> MapReduce:
        """Raise an error for any setting that cannot be used, and return this step.

        An `input` or `files` that could be read only once is replaced by a list.
        """
        self._settle_input()
        if isinstance(self.files, str | os.PathLike):
            self.files = [self.files]
        if isinstance(self.files, Iterator):
            self.files = list(self.files)
        self.mappers()  # This refuses a mapper that cannot be used.
        for name in ("reducer", "combiner"):
            if getattr(self, name) is not None:
                as_code(getattr(self, name), Reducer, name)
        if self.combiner is not None and self.reducer is None:
            raise ValueError("combiner= needs a reducer, since a combiner may run any number of times")
        for name in ("memory", "split_size"):
            if getattr(self, name) is not None:
                parse_size(getattr(self, name), name)
        if self.rate is not None:
            parse_rate(self.rate)
        try:
            "".encode(self.encoding)
            codecs.lookup_error(self.errors)
        except LookupError as error:
            raise ValueError(str(error)) from None
        for name, (wanted, holds) in _RULES.items():
            if (value := getattr(self, name)) is not getattr(MapReduce, name) and not holds(value):
                raise ValueError(f"{name} must be {wanted}, not {value!r}")
        return self

    def _settle_input(self) -> None:
        """Refuse what is no input. Turn a dataset into its step, and a loose group of paths into a list."""
        if isinstance(self.input, Records):
            self.input = self.input._as_step()
        if isinstance(self.input, Mapping) and any(isinstance(each, Records) for each in self.input):
            self.input = {
                each._as_step() if isinstance(each, Records) else each: mapper
                for each, mapper in self.input.items()
            }
        if isinstance(self.input, io.IOBase):
            raise TypeError("an open file is no input: give its path, or Items(file) for its lines")
        if isinstance(self.input, Iterator):
            self.input = list(self.input)  # such as Path.glob(), which can be read only once
        if isinstance(self.input, list | tuple) and any(
            isinstance(each, Step | Finished | Records) for each in self.input
        ):
            raise TypeError("to read several steps or results, give {step: mapper, ...} as the input")
        if isinstance(self.input, list) and not are_paths(self.input):
            raise TypeError("a list as input must hold paths or URLs; for data in memory, use Items(...)")
        if isinstance(self.input, set | frozenset):
            self.input = sorted(self.input, key=str)  # so that the next run is known for the same job
        # `mappers` makes each input a key of a dict, which something like a DataFrame cannot be.
        if not isinstance(self.input, Hashable | list | Mapping):
            raise TypeError(f"a {type(self.input).__name__} is no input; for data in memory, use Items(...)")


_C = TypeVar("_C", Mapper, Reducer)


def as_code(given: object, kind: type[_C], name: str) -> _C:
    """Return an argument as a Mapper or Reducer, and refuse one that cannot be used.

    A function becomes the `map` or `reduce` of a new object, and None gives the default, which passes pairs
    on. `name` is the argument's name, for errors.
    """
    method = "map" if kind is Mapper else "reduce"
    if isinstance(given, kind) and isinstance(given, BatchMapper):
        _check_batch_mapper(given)
        return given
    if isinstance(given, kind) and isinstance(given, TableMapper):
        return given  # The planner checks it, together with its reader.
    if isinstance(given, kind):
        if type(given) is not kind and not overrides(given, method):
            _check_no_stray_method(given, kind, method)
        return given
    if isinstance(given, type):
        raise TypeError(f"{name} must be an object, not a class: write {given.__name__}()")
    if given is not None and not callable(given):
        raise TypeError(f"{name} must be a {kind.__name__} or a function, not {given!r}")
    code = kind()
    if given is not None:
        setattr(code, method, given)
    return code


def _check_no_stray_method(code: object, kind: type, method: str) -> None:
    """Refuse a class that has no `method`, but a public one that nothing calls. It may be misspelt."""
    from mapreduce.analysis.mentions import names_in, nested

    classes = (each for each in type(code).__mro__ if not each.__module__.startswith("mapreduce."))
    members = {name: member for each in classes for name, member in vars(each).items()}
    functions = {
        name: inspect.unwrap(getattr(member, "__func__", member)) for name, member in members.items()
    }
    for name, function in functions.items():
        if (
            name.startswith("_")
            or hasattr(kind, name)
            or not callable(function)
            or isinstance(function, type)
        ):
            continue  # It is private, or overrides one of ours, or is no method.
        others = [each for other, each in functions.items() if other != name and hasattr(each, "__code__")]
        # A method that another one names is a helper. Nothing would ever call any other.
        if name not in names_in(code for each in others for code in nested(each.__code__)):
            base = {"map_batch": "BatchMapper", "map_table": "TableMapper"}.get(name)
            advice = f". To have {name}() called, subclass {base}" if base else ""
            raise TypeError(f"{type(code).__name__} defines {name}() but no {method}(){advice}")


def _check_batch_mapper(mapper: BatchMapper) -> None:
    name = type(mapper).__name__
    if not overrides(mapper, "map_batch", BatchMapper):
        raise TypeError(f"{name} is a BatchMapper, but defines no map_batch()")
    if not _is_whole(mapper.batch_size, 1):
        raise ValueError(f"{name}.batch_size must be a whole number from 1, not {mapper.batch_size!r}")


def _is_name(name: object) -> bool:
    return type(name) is str and 0 < len(name) <= 200 and name.isprintable()


def _are_readers(reader: object) -> bool:
    readers = reader.values() if isinstance(reader, Mapping) else [reader]
    return all(isinstance(each, InputFormat | None) for each in readers)


def _is_partitioner(given: object) -> bool:
    return isinstance(given, Sorted) or (callable(given) and given is not Sorted)


def _are_steps(side: object) -> bool:
    return isinstance(side, Mapping) and all(type(k) is str and isinstance(v, Step) for k, v in side.items())


def _are_needs(needs: object) -> bool:
    if not isinstance(needs, Mapping) or not all(isinstance(name, str) for name in needs):
        return False
    are_named = all(re.fullmatch(r"[\w.-]+", name) for name in needs)
    are_distinct = len({name.lower() for name in needs}) == len(needs)
    return are_named and are_distinct and all(map(_is_amount, needs.keys(), needs.values()))


def _is_amount(resource: str, amount: object) -> bool:
    """Return whether it is a whole number, or a fraction of one of anything but a slot."""
    is_fraction = type(amount) is float and LEAST_FRACTION <= amount <= 1 and resource.lower() != "cpu"
    return is_fraction or _is_whole(amount, 0, (1 << 62) - 1)


def overrides(code: object, method: str, base: type | None = None) -> bool:
    """Return whether `code` overrides this method of `base`, which by default is Mapper or Reducer."""
    base = base or (Reducer if method == "reduce" else Mapper)
    return getattr(getattr(code, method), "__func__", None) is not getattr(base, method)


def are_paths(paths: object) -> bool:
    return isinstance(paths, Iterable) and all(isinstance(path, str | os.PathLike) for path in paths)


def _is_whole(number: object, least: int, most: int | None = None) -> bool:
    return type(number) is int and number >= least and (most is None or number <= most)


_SWITCH = "True or False", lambda switch: switch in (True, False, None)
_FOLDER = "a folder's path or URL", lambda folder: are_paths([folder]) and bool(os.fspath(folder))
# For each field, what it must be, in words and as a test. A field that is left at its default is not tested.
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "output_folder": ("a path or URL", lambda folder: are_paths([folder])),
    "name": ("a line of text", _is_name),
    "side": ('names with steps, like {"totals": step}', _are_steps),
    "files": ("a list of paths or URLs", are_paths),
    "overwrite": ('True, False or "partitions"', lambda how: how in (True, False, None, "partitions")),
    "speculate": _SWITCH,
    "cache": _SWITCH,
    "partitions": (
        f"a whole number from 1 to {MOST_PARTITIONS:,}",
        lambda n: _is_whole(n, 1, MOST_PARTITIONS),
    ),
    "concurrency": ("a whole number from 1", lambda n: _is_whole(n, 1)),
    "needs": ('names with whole numbers or fractions of one, like {"cpu": 4, "gpu": 0.25}', _are_needs),
    "skip_bad_records": ("a whole number from 0", lambda n: _is_whole(n, 0)),
    "task_timeout": ("seconds", lambda seconds: isinstance(seconds, int | float) and seconds > 0),
    "record_timeout": ("seconds", lambda seconds: type(seconds) in (int, float) and 0 < seconds < 1e8),
    "in_flight": (f"a whole number from 1 to {MOST_IN_FLIGHT:,}", lambda n: _is_whole(n, 1, MOST_IN_FLIGHT)),
    "retries": ("a whole number from 0", lambda n: _is_whole(n, 0)),
    "memo": _FOLDER,
    "bad_records": _FOLDER,
    "reader": ("a reader, like Csv()", _are_readers),
    "writer": ("a writer, like JsonLines()", lambda writer: isinstance(writer, OutputFormat)),
    "partitioner": ("a function or Sorted()", _is_partitioner),
    "sort_key": ("a function", callable),
    "sort_values": ("True or a function", lambda by: by in (True, False) or callable(by)),
}
