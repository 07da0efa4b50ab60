"""The store on real nodes, some of which die."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from framework.errors import ClusterError
from framework.store.bundles import publish
from framework.store.connect import open_store
from tests.support.programs import until, write
from tests.support.store import copies, flip_a_byte, fm, holders, ls, noise, on_disk, put

pytestmark = pytest.mark.usefixtures("work")
DATA = noise(5 << 20)


def kill(cluster, worker):
    pid = next(node.pid for node in cluster.status().workers if node.id == worker)
    node = next(node for node in cluster.nodes if node.pid == pid)
    node.kill()
    node.wait()


def test_a_file_is_readable_after_either_holder_is_killed(cluster):
    cluster.up(workers=2)
    put("/f", DATA)
    both = holders("/f")["/f"]
    assert [path.stat().st_size > len(DATA) for path in copies("/f").values()] == [True, True]
    assert ls("-l", "/f")[0].split()[2] == ",".join(sorted(both))
    for worker in both:
        kill(cluster, worker)
        assert fm("cat", "/f") == DATA
        cluster.start("worker").until_logged("joined as a worker")
        cluster.until_status(lambda status: len(status.workers) == 2)
        until(lambda: holders("/f")["/f"] == both)


def test_lost_and_corrupt_copies_are_repaired(cluster, home):
    cluster.up(workers=3)
    for name in ("deleted", "flipped", "rotten", "orphaned"):
        put(f"/{name}", DATA[:300_000])
    paths = {name: min(copies(f"/{name}").values()) for name in ("deleted", "flipped", "rotten")}
    good = {name: path.read_bytes() for name, path in paths.items()}

    def whole(name):
        found = home.glob(f"nodes/*/store-v1/{paths[name].name}*")
        try:
            return [path.read_bytes() for path in found] == [good[name]] * 2
        except FileNotFoundError:
            return False

    paths["deleted"].unlink()
    flip_a_byte(paths["flipped"], 200_000)
    until(lambda: whole("deleted") and whole("flipped"))  # with nobody reading them

    status = paths["rotten"].stat()
    flip_a_byte(paths["rotten"], 5)
    os.utime(paths["rotten"], ns=(status.st_atime_ns, status.st_mtime_ns))
    fm("fsck")
    until(lambda: whole("rotten"))

    gone = min(holders("/orphaned")["/orphaned"])
    kill(cluster, gone)
    until(lambda: all(len(workers) == 2 and gone not in workers for workers in holders("/*").values()))
    assert fm("fsck") == b""
    cluster.until_status(lambda status: status.master.gauges["store_files_short"] == 0)


def test_fsck_wants_no_second_copy_of_a_derived_file(cluster):
    cluster.up(workers=2)
    with closing(open_store()) as store:
        publish(store, "", "job", {"stdout": b"x"})
    assert fm("fsck", "/reduce") == b""


def test_a_read_passes_over_a_corrupt_or_frozen_holder(cluster):
    cluster.up(workers=2)
    for side in (0, 1):
        put("/f", DATA)
        flip_a_byte(sorted(copies("/f").values())[side], 4 << 20)
        assert fm("cat", "/f") == DATA
    put("/f", DATA)
    first = next(iter(copies("/f")))
    os.kill(next(node.pid for node in cluster.status().workers if node.id == first), signal.SIGSTOP)
    assert fm("cat", "/f") == DATA


def test_a_removed_file_does_not_come_back_with_a_returning_worker(cluster, home):
    cluster.up(workers=2)
    put("/removed", "gone"), put("/kept", "here")
    kill(cluster, min(holders("/removed")["/removed"]))
    fm("rm", "/removed")
    cluster.master.kill(), cluster.master.wait()
    cluster.start("master").until_logged("leading as master")
    cluster.start("worker")
    until(lambda: len(holders("/kept")["/kept"]) == 2 and len(on_disk(home)) == 2)
    assert ls() == ["/kept"]


def test_names_survive_failover(cluster, tmp_path):
    cluster.up(workers=2)
    put("/early", "1")
    # In a home of its own, so that it knows only what the master sent it.
    elsewhere = {"MAPREDUCE_HOME": str(tmp_path / "elsewhere")}
    backup = cluster.start("backup", "--join", cluster.token, env=elsewhere)
    cluster.until_status(lambda status: status.backups)
    put("/late", "2"), put("/removed", "3"), fm("mv", "/early", "/moved"), fm("rm", "/removed")
    cluster.master.kill(), cluster.master.wait()
    backup.until_logged("leading as master")
    put("/after", "4")
    assert ls() == ["/after", "/late", "/moved"]
    assert fm("cat", "/*") == b"421"
    assert all(len(workers) == 2 for workers in holders("/*").values())


def test_the_store_is_the_same_with_and_without_a_cluster(cluster, home):
    put("/before", "1"), put("/doomed", "x")
    cluster.up(workers=2)
    assert fm("cat", "/before") == b"1"
    until(lambda: len(holders("/before")["/before"]) == 2)
    put("/during", "2")
    for node in cluster.nodes:
        node.kill(), node.wait()
    assert fm("cat", "/before", "/during") == b"12"
    put("/during", "3"), fm("rm", "/doomed")
    cluster.up(workers=1)
    assert fm("cat", "/*") == b"13"
    assert len(on_disk(home)) == 3


def test_a_worker_that_started_first_finds_what_was_stored_meanwhile(cluster):
    cluster.start("worker").until_logged("waiting for a master")
    put("/f", "1")
    cluster.start("master").until_logged("leading as master")
    assert fm("cat", "/f") == b"1"


def test_a_workers_machine_starts_no_store_of_its_own_while_the_master_is_down(
    cluster, tmp_path, monkeypatch
):
    cluster.up(workers=0)
    guest = {"MAPREDUCE_HOME": str(tmp_path / "guest")}
    cluster.start("worker", "--join", cluster.token, env=guest).until_logged("joined as a worker")
    until((tmp_path / "guest/secret").exists)
    with monkeypatch.context() as patch:
        patch.setenv("MAPREDUCE_HOME", guest["MAPREDUCE_HOME"])
        put("/before", "1")
        cluster.master.kill(), cluster.master.wait()
        patch.setattr("framework.store.connect.PROBE_S", 0.1)
        with pytest.raises(ClusterError, match=r"master.* does not answer"):
            put("/meanwhile", "2")
    assert ls() == ["/before"]


def test_storing_goes_on_when_a_holder_dies_half_way(cluster, home, monkeypatch):
    cluster.up(workers=3)

    def copy_and_kill(source, writer, _):
        writer.write(source.read(len(DATA) - 100))
        writer.write(DATA)
        partial = min(home.glob("nodes/*/store-v1/*.part"))
        kill(cluster, json.loads((partial.parent.parent / "node.json").read_text())["id"])
        writer.write(source.read())

    with monkeypatch.context() as patch:
        patch.setattr("shutil.copyfileobj", copy_and_kill)
        put("/f", DATA)
    assert [path.exists() for path in copies("/f").values()] == [True, True]
    assert fm("cat", "/f") == DATA[:-100] + DATA + DATA[-100:]


def test_a_worker_that_cannot_write_fails_the_command_and_nothing_is_left(cluster, home):
    cluster.up(workers=1)
    cluster.start("worker", prefix=("sh", "-c", 'ulimit -f 2000 && exec "$@"', "sh"))
    cluster.until_status(lambda status: len(status.workers) == 2)
    with pytest.raises(ClusterError, match=r"Cannot write to the store: .*worker-1.*: File too large"):
        fm("store", write("large", DATA), "/f")
    assert ls() == []
    until(lambda: not on_disk(home))


def test_a_repair_does_not_fill_a_disk(cluster, work):
    unshare = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    shrink = f"mount -t tmpfs -o size=6m none {work}"
    if sys.platform != "linux" or subprocess.run([*unshare, shrink], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    cluster.up(workers=1)
    put("/f", DATA)
    small, prefix = {"MAPREDUCE_HOME": str(work)}, [*unshare, f'{shrink} && exec "$@"', "sh"]
    worker = cluster.start("worker", "--join", cluster.token, env=small, prefix=prefix)
    until(lambda: "store: " in worker.log())
    assert "too full" in worker.log()
    assert len(holders("/f")["/f"]) == 1


def test_storing_waits_for_the_master_to_notice_a_dead_worker(cluster):
    cluster.up(workers=2)
    fm("df")
    cluster.workers[0].kill(), cluster.workers[0].wait()
    put("/f", DATA)
    assert len(holders("/f")["/f"]) == 1
    assert fm("cat", "/f") == DATA


def test_a_worker_takes_up_what_only_a_stopped_one_in_its_home_has(cluster, home):
    put("/f", "1")
    (home / "nodes/worker-0").rename(home / "nodes/worker-1")
    cluster.up(workers=1)
    until(lambda: holders("/f")["/f"])
    assert fm("cat", "/f") == b"1"
