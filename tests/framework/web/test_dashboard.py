import os
import pty
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support.dashboard import Api
from tests.support.programs import command, until


def listening(pid):
    return {tuple(c.laddr) for c in psutil.Process(pid).net_connections() if c.status == "LISTEN"}


def test_no_server_runs_until_someone_connects_and_one_that_dies_is_replaced(cluster):
    api, master = Api(cluster.up(workers=0)), psutil.Process(cluster.master.pid)
    assert master.children() == []
    assert "No workers" in api.request("/").text
    (server,) = master.children()
    server.kill()
    until(lambda: server not in master.children() or server.status() == "zombie")
    assert api.json("/api/jobs") == []


def test_two_clusters_on_one_machine_have_their_own_ports_and_tokens(cluster, shared_cluster):
    ours, theirs = Api(cluster.up(workers=0)), Api(shared_cluster)
    assert ours.port != theirs.port
    assert theirs.request(f"/api/nodes?token={ours.token}", headers={}).status == 401


def test_a_port_in_use_is_taken_over_once_it_is_free(cluster):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        port = occupant.getsockname()[1]
        cluster.start("master", "--dashboard", port).until_logged(f"port {port} is in use")
        meanwhile = Api(cluster)
        assert meanwhile.json("/api/jobs") == []
    cluster.until_status(lambda status: f":{port}/" in status.master.dashboard)
    assert Api(cluster).json("/api/jobs") == meanwhile.json("/api/jobs") == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_bind_does_not_move_the_dashboard(cluster):
    master = cluster.start("master", "--bind", "127.0.0.2").until_logged("dashboard at")
    port = Api(cluster).port
    assert [host for host, number in listening(master.pid) if number == port] == ["127.0.0.1"]


def test_off_opens_no_port(cluster):
    master = cluster.start("master", env={"MAPREDUCE_DASHBOARD": "off"}).until_logged("leading as master")
    assert cluster.until_status(bool).master.dashboard == ""
    assert len(listening(master.pid)) == 1


def test_a_backup_refuses_a_wrong_setting_when_it_starts():
    done = command("backup", "--dashboard", "99999", check=False, timeout=60)
    assert done.returncode == 1 and "HOST:PORT" in done.stderr


def test_on_a_terminal_the_master_prints_an_address_that_opens(cluster):
    ours, theirs = pty.openpty()
    master = subprocess.Popen([sys.executable, "-m", "mapreduce", "master"], stderr=theirs)
    os.close(theirs)
    with master, open(ours) as terminal:
        try:
            line = next(line for line in terminal if "dashboard at" in line)
            assert line.split()[-1] == Api(cluster).url
        finally:
            master.kill()
