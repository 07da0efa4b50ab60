"""The store on real nodes, while some of its members are away."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from framework.errors import ClusterError
from framework.store.connect import open_store
from framework.store.transfer import store_files
from tests.support.programs import command, until, write
from tests.support.store import fm, ls, on_disk, put, stderr_of

pytestmark = pytest.mark.usefixtures("work")


def kill(*nodes):
    for node in nodes:
        node.kill()
        node.wait()


def backup_in(folder, cluster):
    return cluster.start("backup", "--join", cluster.token, env={"MAPREDUCE_HOME": str(folder)})


def test_what_two_members_did_without_each_other_is_all_kept(cluster, work, home):
    cluster.up(workers=1)
    backup = backup_in(work / "other", cluster)
    cluster.until_status(lambda status: status.backups)
    put("/current", "old"), put("/removed", "gone")
    kill(backup)
    assert "may be out of date" in stderr_of("mv", "/current", "/archive")
    put("/both", "first"), fm("rm", "/removed")
    kill(cluster.master)
    backup_in(work / "other", cluster).until_logged("leading as master")
    put("/current", "new"), put("/both", "second")
    assert len(on_disk(home)) == 5

    cluster.start("master")
    cluster.until_status(lambda status: status.backups and not status.members_away)
    assert fm("cat", "/archive", "/current", "/both", "/both.conflict-*") == b"oldnewsecondfirst"
    for name in "ls", "fsck":
        assert "conflict: /both.conflict-" in stderr_of(name)
    until(lambda: len(on_disk(home)) == 4)
    fm("mv", "/both.conflict-*", "/both")
    assert (fm("cat", "/both"), stderr_of("ls")) == (b"first", "")


def test_without_a_majority_commands_name_the_remedy_and_jobs_still_run(cluster, monkeypatch):
    cluster.up(workers=1, backups=2)
    away = [node.id for node in cluster.status().backups]
    put("/f", "1")
    with pytest.raises(ClusterError, match="is running"):
        fm("retire", away[0])
    kill(*cluster.backups)
    cluster.until_status(lambda status: not status.backups)
    with (
        monkeypatch.context() as patch,
        pytest.raises(ClusterError, match=r"needs 2 of its 3 .*mapreduce retire"),
    ):
        patch.setattr("framework.store.remote.TAKEOVER_S", 0.2)
        put("/f", "2")
    assert "needs 2 of its 3" in command("status").stdout
    assert command("map", "-i", write("in", "a\n"), "cat").returncode == 0
    with pytest.raises(ClusterError, match="not a member"):
        fm("retire", "nobody")
    for member in away:
        fm("retire", member)
    assert (fm("cat", "/f"), stderr_of("ls")) == (b"1", "")

    cluster.start("backup")  # A retired member that comes back counts again.
    cluster.until_status(lambda status: status.backups)
    kill(cluster.nodes[-1])
    cluster.until_status(lambda status: status.members_away)


@pytest.mark.parametrize("kind", ["backup", "worker"])
def test_the_home_of_a_stopped_node_uses_the_live_cluster_and_never_stands_in_for_it(
    cluster, work, monkeypatch, kind
):
    cluster.up(workers=1)
    master, other = cluster.status().master.id, work / "other"
    node = cluster.start(kind, "--join", cluster.token, env={"MAPREDUCE_HOME": str(other)})
    node.until_logged("joined as a"), until((other / "secret").exists)
    node.terminate(), node.wait()
    put("/report", "first")
    with monkeypatch.context() as patch:
        patch.setenv("MAPREDUCE_HOME", str(other))
        assert fm("cat", "/report") == b"first"
        put("/report", "second")
    assert fm("cat", "/report") == b"second"

    kill(cluster.master)
    monkeypatch.setenv("MAPREDUCE_HOME", str(other))
    monkeypatch.setattr("framework.store.connect.PROBE_S", 0.1)
    with pytest.raises(ClusterError, match=f"does not answer.*mapreduce retire {master}"):
        put("/report", "third")
    fm("retire", master)
    put("/report", "third")
    assert ls() == ["/report"]


def test_a_command_waits_for_a_frozen_master_while_a_backup_restarts(cluster):
    def store():
        with closing(open_store()) as opened:
            return list(store_files(opened, [str(write("f", "1"))], "/f", "_SUCCESS"))

    cluster.up(workers=1, backups=1)
    kill(cluster.backups[0])
    cluster.master.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        storing = pool.submit(store)
        cluster.start("backup").until_logged("leading as master")
        cluster.master.send_signal(signal.SIGCONT)
        assert len(storing.result()) == 1
    assert fm("cat", "/f") == b"1"


@pytest.mark.parametrize("arguments", [("mv", "/all", "/moved"), ("rm", "-R", "/all")], ids=["mv", "rm"])
def test_a_command_that_is_cut_short_leaves_each_output_whole_or_gone(monkeypatch, arguments):
    names = ["_SUCCESS", *(f"part-{number}" for number in range(7))]
    for path in (f"all/{output}/{name}" for output in "ab" for name in names):
        write(path, "")
    fm("store", "all", "/")
    monkeypatch.setattr("framework.store.editing.EDITS_AT_ONCE", 4)
    with closing(open_store()) as store:
        tell, listings = type(store).tell_master, []

    def tell_and_list(self, request):
        tell(self, request)
        listings.append([file.path for file in self.find("/", "deep") if not file.entry.is_folder])

    monkeypatch.setattr(type(store), "tell_master", tell_and_list)
    fm(*arguments)
    assert len(listings) > 1
    for paths in listings:
        for folder in {path.rpartition("/")[0] for path in paths}:
            assert [path for path in paths if path.startswith(folder)] == [
                f"{folder}/{name}" for name in names
            ]
