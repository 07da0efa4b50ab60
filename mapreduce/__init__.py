"""MapReduce for Python and shell code: on every core of this machine, or on a cluster."""

from mapreduce.config import Items, Mapper, MapReduce, Reducer, Sorted
from mapreduce.errors import JobCancelled, JobFailed
from mapreduce.job import Job, get_job, mapreduce, submit
from mapreduce.result import Result, Status

__all__ = [
    "Items",
    "Job",
    "JobCancelled",
    "JobFailed",
    "MapReduce",
    "Mapper",
    "Reducer",
    "Result",
    "Sorted",
    "Status",
    "get_job",
    "mapreduce",
    "submit",
]
