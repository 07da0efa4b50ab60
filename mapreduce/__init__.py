"""MapReduce for Python and shell code: on every core of this machine, or on a cluster."""

from importlib import import_module
from typing import TYPE_CHECKING

from mapreduce.config import BatchMapper, Items, Mapper, MapReduce, Reducer, Sorted, TableMapper
from mapreduce.context import context
from mapreduce.errors import JobCancelled, JobFailed

if TYPE_CHECKING:
    from mapreduce.client.explaining import explain
    from mapreduce.client.job import Job, get_job, mapreduce, submit
    from mapreduce.client.result import Result, Status
    from mapreduce.datasets.dataset import Dataset
    from mapreduce.datasets.reading import (
        from_items,
        from_step,
        read,
        read_arrow,
        read_csv,
        read_delta,
        read_files,
        read_jsonl,
        read_parquet,
        read_sql,
        read_text,
        read_warc,
        read_webdataset,
    )

__all__ = ["BatchMapper", "Items", "MapReduce", "Mapper", "Reducer", "Sorted", "TableMapper", "context"]
__all__ += ["Job", "JobCancelled", "JobFailed", "Result", "Status"]
__all__ += ["explain", "get_job", "mapreduce", "submit"]
__all__ += ["Dataset", "from_items", "from_step", "read"]
__all__ += ["read_csv", "read_files", "read_jsonl", "read_parquet", "read_text"]
__all__ += ["read_arrow", "read_delta", "read_sql", "read_warc", "read_webdataset"]

# The other names that are imported late are the functions that make datasets.
_MODULES = {
    **dict.fromkeys(["Job", "get_job", "mapreduce", "submit"], "client.job"),
    **dict.fromkeys(["Result", "Status"], "client.result"),
    "explain": "client.explaining",
    "Dataset": "datasets.dataset",
}


def __getattr__(name: str) -> object:
    """Import the client when it is first named, so that task processes start without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"mapreduce.{_MODULES.get(name, 'datasets.reading')}"), name)
