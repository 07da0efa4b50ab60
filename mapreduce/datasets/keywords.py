"""The keywords that a dataset's methods pass on to steps and jobs."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from mapreduce.config import PathLike, Step
from mapreduce.options import RunKeywords


class ReadKeywords(TypedDict, total=False):
    """The keywords of a `MapReduce` that say how its input is read."""

    encoding: str
    errors: str
    skip_bad_records: int
    bad_records: PathLike | None
    split_size: int | str | None


class StepKeywords(TypedDict, total=False):
    """The keywords of a `MapReduce` that any operation on records or groups takes."""

    name: str | None
    side: Mapping[str, Step] | None
    files: Sequence[PathLike]
    partitions: int | None
    split_size: int | str | None
    memory: int | str | None
    skip_bad_records: int
    task_timeout: float | None
    speculate: bool
    concurrency: int | None
    needs: Mapping[str, float] | None
    cache: bool
    record_timeout: float | None
    bad_records: PathLike | None


class CallKeywords(StepKeywords, total=False):
    """The keywords of the operations whose function may wait for a service."""

    in_flight: int | None
    rate: str | None
    retries: int
    memo: PathLike | None


class JobKeywords(RunKeywords, total=False):
    """The keywords of `mapreduce()`."""

    cluster: object


class OutputKeywords(TypedDict, total=False):
    """The keywords of a `MapReduce` that say how its output is written."""

    name: str | None
    overwrite: bool | Literal["partitions"]
    partitions: int | None
    memory: int | str | None


def taken_from(keywords: dict[str, Any], kind: type) -> dict[str, Any]:
    """Remove the keywords of one of these kinds, and return them."""
    return {name: keywords.pop(name) for name in kind.__annotations__ if name in keywords}


def checked(keywords: Mapping[str, Any], kind: type, operation: str) -> dict[str, Any]:
    """Return the keywords, or raise TypeError if any is not of this kind."""
    if unknown := keywords.keys() - kind.__annotations__.keys():
        raise TypeError(f"{min(unknown)}= is no keyword of {operation.partition('(')[0]}()")
    return dict(keywords)
