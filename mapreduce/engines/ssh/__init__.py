"""The ssh engine: a cluster that is started over the user's own ssh, and lasts for one job."""

import os

from mapreduce.engines import Engine


def open_engine(cluster: str, scratch: str | os.PathLike[str] | None) -> Engine:
    from mapreduce.engines.ssh.engine import SshEngine  # the hosts import this package too

    return SshEngine(cluster, scratch)
