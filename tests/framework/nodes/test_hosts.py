"""On separate hosts, with input and output served by the client."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.cluster import Node
from tests.support.gates import Gate, write_input
from tests.support.hosts import network
from tests.support.programs import ROOT, parts, until

PROGRAM = """
import sys
from pathlib import Path
from mapreduce import submit
from tests.support.gates import Gate, word_count

job = submit(word_count(Path.cwd(), Gate(Path(sys.argv[1]), sys.argv[2])))
print("submitted", job.id, flush=True)
print("served", job.wait().stats["bytes_from_client"])
"""

RELAY = """
from framework.plan import Demand
from tests.support.plans import relay, run_plan, stage

def on(host, *reads):
    demand = Demand(host, needs={host: 1})
    return stage(host, 1, relay, "no folder", 20_000_000, 0, reads=reads, demand=demand)

run_plan((on("sender"), on("receiver", "sender")), None)
"""


class Site:
    """A master and a worker on `one`, perhaps a backup and a worker on `two`, and the user at `status`."""

    def __init__(self, cluster, one, two, status):
        self.cluster, self.one, self.two, self.status = cluster, one, two, status
        write_input(status.disk / "in")
        for host in one, two:  # other files of the same size, at the input's path
            write_input(host.disk / "in")
            for path in (host.disk / "in").iterdir():
                path.write_text(path.read_text().upper())
        self.master = cluster.start("master", "--bind", one.address, prefix=one.prefix)
        self.token = re.search(r"JOIN=(\S+)", self.master.until_logged("JOIN=").log())[1]
        cluster.start("worker", "--slots", 1, prefix=one.prefix).until_logged("joined as a worker")

    def join(self, *command):
        node = self.cluster.start(*command, "--join", self.token, prefix=self.two.prefix)
        return node.until_logged("joined as a")

    def submit(self, gate):
        arguments = [*self.status.prefix, sys.executable, "-c", PROGRAM, gate.folder, gate.phase]
        env = os.environ | {"MAPREDUCE_TOKEN": self.token, "PYTHONPATH": str(ROOT)}
        self.cluster.nodes.append(Node(arguments, self.cluster.folder / f"client-{gate.phase}.log", env=env))
        return self.cluster.nodes[-1]

    def command(self, *arguments):
        arguments = [*self.status.prefix, sys.executable, "-m", "mapreduce", *arguments, "--join", self.token]
        return subprocess.run(arguments, capture_output=True, text=True)

    def cluster_status(self):
        return json.loads(self.command("status", "--json").stdout or "null")


@pytest.fixture
def site(cluster, work):
    with network(work / "hosts", "one", "two", "status") as hosts:
        yield Site(cluster, *hosts)


def test_a_job_survives_a_split_between_master_and_backup_and_its_healing(site, work, undisturbed):
    # Two slots each, so that a worker can go on failing tasks while one waits at the gate.
    backup, _ = site.join("backup"), site.join("worker", "--slots", 2)
    client = site.submit(Gate(work, "nowhere"))
    assert client.wait(120) == 0
    assert parts(site.status.disk / "out") == undisturbed[0]
    assert int(re.search(r"served (\d+)", client.log())[1]) > 0

    site.join("worker", "--slots", 2)
    gate = Gate(work, "map")
    client = site.submit(gate)
    until(gate.notes)
    site.two.cut_off()
    backup.until_logged("leading as master")
    # Its side cannot reach the client, and must not fail the job for that.
    until(lambda: backup.log().count("the client that served them") >= 3)
    assert "stepping down" not in site.master.log()
    site.two.heal()
    # The old master steps down, but may win the election that follows.
    until(lambda: (site.master.log() + backup.log()).count("joined as a backup") >= 2)
    gate.open()
    assert client.wait(120) == 0
    assert parts(site.status.disk / "out") == undisturbed[0]
    assert sorted(os.listdir(site.status.disk / "out")) == ["_SUCCESS", *undisturbed[0]]
    assert not (site.one.disk / "out").exists() and not (site.two.disk / "out").exists()
    # A backup logs that it has joined before the master has heard so.
    status = until(lambda: (status := site.cluster_status()) and status["backups"] and status)
    assert {status["master"]["pid"], status["backups"][0]["pid"]} == {backup.pid, site.master.pid}
    assert [job["state"] for job in status["jobs"]] == ["succeeded"] * 2


def test_a_job_whose_files_only_its_client_can_reach_fails_with_that_reason_if_it_goes(site, work):
    gate = Gate(work, "map")
    client = site.submit(gate).until_logged("submitted")
    until(gate.notes)
    client.kill()
    gate.open()
    waited = site.command("wait", re.search(r"submitted (\w+)", client.log())[1])
    assert waited.returncode == 1
    assert "the client that served them is gone" in waited.stderr
    assert not (site.status.disk / "out" / "_SUCCESS").exists()


def test_a_node_that_starts_before_its_network_joins_once_that_is_up(site):
    site.two.set_link("down")
    node = site.cluster.start("node", "--join", site.token, prefix=site.two.prefix)
    node.until_logged("waiting for a master")
    site.two.set_link("up")
    until(lambda: site.master.log().count(f"joined from {site.two.address}:") == 2)


def test_blocks_cross_a_slow_network_compressed(site):
    site.join("worker", "--resource", "sender=1")
    receiver = site.cluster.start("worker", "--resource", "receiver=1", prefix=site.one.prefix)
    receiver.until_logged("joined as a worker")
    site.two.limit_rate("50mbit")
    env = os.environ | {"MAPREDUCE_TOKEN": site.token, "PYTHONPATH": str(ROOT)}
    subprocess.run([*site.status.prefix, sys.executable, "-c", RELAY], env=env, check=True)
    # The first chunk of 2 MB goes as it is, and the other 18 MB are zeros.
    assert 2_000_000 < site.two.sent_bytes() < 5_000_000
