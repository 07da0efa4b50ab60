"""MapReduce for Python and shell code: on every core of this machine, or on a cluster."""

from importlib import import_module
from typing import TYPE_CHECKING

from mapreduce.config import BatchMapper, Items, Mapper, MapReduce, Reducer, Sorted, TableMapper
from mapreduce.errors import JobCancelled, JobFailed

if TYPE_CHECKING:
    from mapreduce.client.explaining import explain
    from mapreduce.client.job import Job, get_job, mapreduce, submit
    from mapreduce.client.result import Result, Status

__all__ = ["BatchMapper", "Items", "MapReduce", "Mapper", "Reducer", "Sorted", "TableMapper"]
__all__ += [
    "Job",
    "JobCancelled",
    "JobFailed",
    "Result",
    "Status",
    "explain",
    "get_job",
    "mapreduce",
    "submit",
]

_MODULES = {"explain": "explaining", "Result": "result", "Status": "result"}


def __getattr__(name: str) -> object:
    """Import the client when it is first named, so that task processes start without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name, "job")
    return getattr(import_module(f"mapreduce.client.{module}"), name)
