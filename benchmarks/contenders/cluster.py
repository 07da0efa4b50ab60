"""A master and one-slot workers on loopback, in a home of their own."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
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
    """A running cluster, which is controlled through the `mapreduce` command."""

    environment: dict[str, str]
    daemons: list[Child]  # the master first

    @property
    def pids(self) -> list[int]:
        return [daemon.pid for daemon in self.daemons]

    def status(self) -> dict[str, Any]:
        """Return what `mapreduce status --json` prints, or an empty dict while no master answers."""
        reply = self.command("status", "--json")
        return {} if reply.returncode else json.loads(reply.stdout)

    def count(self, nodes: str) -> int:
        """Return the number of "workers" or "backups"."""
        return len(self.status().get(nodes, ()))

    def token(self) -> str:
        return self.command("token").stdout.decode().strip()

    def check_alive(self) -> None:
        for daemon in self.daemons:
            if daemon.process.poll() is not None:
                raise daemon.failure()

    def until(self, condition: Callable[[], bool], awaited: str) -> None:
        """Wait for a condition. Raises Failed if a daemon dies first, or it takes too long."""
        deadline = time.monotonic() + START_LIMIT_S
        while not condition():
            self.check_alive()
            if time.monotonic() > deadline:
                raise Failed(f"waited {START_LIMIT_S} s for {awaited}")
            time.sleep(0.02)

    def command(self, *arguments: str, limit_s: float = START_LIMIT_S) -> subprocess.CompletedProcess[bytes]:
        command = [*MAPREDUCE, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, timeout=limit_s)


@contextmanager
def running_cluster(environment: dict[str, str], workers: int = CORES) -> Iterator[Cluster]:
    """Start a master and workers, wait until they have joined, and stop them after the `with` block."""
    cluster = Cluster(environment, [])
    with ExitStack() as stack:
        for arguments in [("master", "--port", "0"), *[("worker", "--slots", "1")] * workers]:
            cluster.daemons.append(stack.enter_context(Child([*MAPREDUCE, *arguments], environment)))
        cluster.until(lambda: cluster.count("workers") >= workers, f"{workers} workers to join")
        yield cluster
        with suppress(subprocess.TimeoutExpired):
            cluster.command("stop", limit_s=STOP_LIMIT_S)
            for daemon in cluster.daemons:
                daemon.process.wait(STOP_LIMIT_S)
