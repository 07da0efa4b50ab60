"""The Dask engine: Dask schedules the attempts, and their blocks go to a scratch that all workers reach."""

import os

from framework.errors import ClusterError
from mapreduce.engines import Engine


def open_engine(cluster: object, scratch: str | os.PathLike[str] | None) -> Engine:
    try:
        from mapreduce.engines.dask.engine import DaskEngine
    except ModuleNotFoundError as error:
        raise ClusterError(
            f"Running on Dask needs the `dask` extra, or `pip install distributed`: {error}."
        ) from None
    return DaskEngine(cluster, scratch)
