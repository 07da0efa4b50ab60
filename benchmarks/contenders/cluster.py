"""A master and one-slot workers on loopback, in a home of their own."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from benchmarks.processes import Child
from benchmarks.workload import CORES, Failed

MAPREDUCE = (sys.executable, "-m", "mapreduce")
START_LIMIT_S = 30
STOP_LIMIT_S = 5


@dataclass(frozen=True)
class Cluster:
    environment: dict[str, str]
    daemons: list[Child]  # the master first

    @property
    def pids(self) -> list[int]:
        return [daemon.pid for daemon in self.daemons]

    def status(self) -> dict[str, Any]:
        """Empty while no master answers."""
        reply = self.command("status", "--json", limit_s=START_LIMIT_S)
        return {} if reply.returncode else json.loads(reply.stdout)

    def command(self, *arguments: str, limit_s: float) -> subprocess.CompletedProcess[bytes]:
        command = [*MAPREDUCE, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, timeout=limit_s)


@contextmanager
def running_cluster(environment: dict[str, str], workers: int = CORES) -> Iterator[Cluster]:
    cluster = Cluster(environment, [])
    with ExitStack() as stack:
        for arguments in [("master", "--port", "0"), *[("worker", "--slots", "1")] * workers]:
            cluster.daemons.append(stack.enter_context(Child([*MAPREDUCE, *arguments], environment)))
        _await_workers(cluster, workers)
        yield cluster
        with suppress(subprocess.TimeoutExpired):
            cluster.command("stop", limit_s=STOP_LIMIT_S)
            for daemon in cluster.daemons:
                daemon.process.wait(STOP_LIMIT_S)


def _await_workers(cluster: Cluster, workers: int) -> None:
    deadline = time.monotonic() + START_LIMIT_S
    while len(cluster.status().get("workers", ())) < workers:
        for daemon in cluster.daemons:
            if daemon.process.poll() is not None:
                raise daemon.failure()
        if time.monotonic() > deadline:
            raise Failed(f"{workers} workers did not join within {START_LIMIT_S} s")
        time.sleep(0.2)
