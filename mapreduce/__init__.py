"""MapReduce for Python and shell code: on every core of this machine, or on a cluster."""

from mapreduce.client.job import Job, get_job, mapreduce, submit
from mapreduce.client.result import Result, Status
from mapreduce.config import Items, Mapper, MapReduce, Reducer, Sorted
from mapreduce.errors import JobCancelled, JobFailed

__all__ = ["Items", "MapReduce", "Mapper", "Reducer", "Sorted"]  # to describe a job
__all__ += ["Job", "JobCancelled", "JobFailed", "Result", "Status", "get_job", "mapreduce", "submit"]
