"""A Dask scheduler and workers on loopback, as processes of their own."""

import json
import os
import sys
from contextlib import suppress

import pytest

from tests.support.cluster import Node
from tests.support.programs import until

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class DaskCluster:
    def __init__(self, folder):
        self.folder, self.nodes = folder, []

    def __enter__(self):
        distributed = pytest.importorskip("distributed", reason="needs the dask extra")
        described = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", described)

        def address():
            with suppress(OSError, ValueError):
                return json.loads(described.read_text())["address"]

        self.address = until(address)
        self.url = self.address.replace("tcp://", "dask://")
        self.client = distributed.Client(self.address, set_as_default=False, timeout=10)
        return self

    def __exit__(self, *_):
        self.client.close(timeout=1)
        for node in self.nodes:
            node.kill()
            node.wait()
            print(f"--- {node.log_path.name}\n{node.log()[-3000:]}")  # shown if the test fails

    def add_workers(self, count=1, threads=1, resources=None, **options):
        """Returns once they have joined."""
        flags = "--no-nanny", "--nthreads", threads, "--memory-limit", 0, "--local-directory", self.folder
        flags += ("--resources", resources) if resources else ()
        workers = [self._start("worker", self.address, *flags, **options) for _ in range(count)]
        return [worker.until_logged("Registered to") for worker in workers]

    def _start(self, kind, *flags, env=None, prefix=()):
        arguments = [*prefix, sys.executable, "-m", f"distributed.cli.dask_{kind}", *_LOOPBACK, *flags]
        name = f"{len(self.nodes)}-{kind}"
        env = os.environ | {"MAPREDUCE_HOME": str(self.folder / "home"), "TEST_NODE": name} | (env or {})
        self.nodes.append(
            Node(list(map(str, arguments)), self.folder / f"{name}.log", cwd=self.folder, env=env)
        )
        self.nodes[-1].name = name
        return self.nodes[-1]
