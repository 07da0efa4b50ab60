"""SIGTERM, as a spot machine gets it."""

import signal

import pytest

from mapreduce import submit
from tests.support.gates import FILES, Gate, word_count, write_input
from tests.support.programs import command, parts, until, write
from tests.support.store import fm, holders, noise, put


def held_in_map(cluster, work):
    """A job with one map task left, its gate, and the worker that runs that task."""
    gate = Gate(work, "map")
    job = submit(word_count(work, gate))
    until(lambda: any(s.name == "map" and s.finished == FILES - 1 for s in job.status().stages))
    (gated,) = (attempt for attempt in cluster.job(job.id).attempts if attempt.state == "running")
    return job, gate, cluster.process_of(gated.worker)


def test_a_draining_worker_finishes_its_task_and_hands_over_its_blocks_and_files(cluster, work, undisturbed):
    cluster.up(workers=2)
    fm("init", "--copies", 1)
    for number in range(8):
        put(f"/{number}", str(number))
    job, gate, worker = held_in_map(cluster, work)
    worker.terminate()
    cluster.until_status(lambda status: any(node.draining for node in status.workers))
    assert "is draining" in command("status").stdout
    gate.open()
    assert worker.wait(20) == 0
    assert job.wait(120).counters == undisturbed[1]
    assert parts(work / "out") == undisturbed[0]
    assert len(gate.notes("maps")) == FILES
    (left,) = cluster.until_status(lambda status: len(status.workers) == 1).workers
    assert list(holders("/*").values()) == [{left.id}] * 8
    assert fm("cat", "/*") == b"01234567"


@pytest.mark.parametrize("why", ["grace", "no peer", "ctrl-c", "stop"])
def test_a_worker_does_not_wait_for_its_task_when_it_must_not_or_need_not(cluster, work, why):
    write_input(work / "in")
    cluster.up(workers=0)
    count = 1 if why == "no peer" else 2
    for _ in range(count):
        cluster.start("worker", "--slots", 1, "--grace", 1.5 if why == "grace" else 600)
    cluster.until_status(lambda status: len(status.workers) == count)
    gate = Gate(work, "map")
    job = submit(word_count(work, gate))
    until(gate.notes)
    running = [attempt for attempt in cluster.job(job.id).attempts if attempt.state == "running"]
    worker = cluster.process_of(min(running, key=lambda attempt: attempt.task).worker)
    worker.send_signal(signal.SIGINT if why == "ctrl-c" else signal.SIGTERM)
    if why == "stop":
        command("stop")
    assert worker.wait(60) == 0


def test_a_node_keeps_its_master_until_its_worker_has_drained(cluster, work):
    node = cluster.start("node", "--slots", 1).until_logged("joined as a worker")
    put("/f", "only here")
    fm("init", "--copies", 1)
    elsewhere = {"MAPREDUCE_HOME": str(work / "elsewhere")}
    cluster.start("worker", "--join", cluster.token, env=elsewhere).until_logged("joined as a worker")
    cluster.until_status(lambda status: len(status.workers) == 2)
    node.terminate()
    assert node.wait(20) == 0
    assert len(list(work.glob("elsewhere/nodes/*/store-v1/*"))) == 1


def workers_elsewhere(cluster, work, names, *flags):
    """Each has a home of its own, as on a machine that may never come back."""
    wanted = len(cluster.status().workers) + len(names)
    flags = ("--slots", 1, "--join", cluster.token, *flags)
    workers = [cluster.start("worker", *flags, env={"MAPREDUCE_HOME": str(work / name)}) for name in names]
    cluster.until_status(lambda status: len(status.workers) == wanted)
    return workers


def test_two_holders_that_drain_together_hand_over_every_file(cluster, work):
    contents = [noise(size_bytes, size_bytes) for size_bytes in (*range(200), 200_000, 5 << 20)]
    for number, content in enumerate(contents):
        write(f"in/{number:03}", content)
    cluster.up(workers=0)
    leaving = workers_elsewhere(cluster, work, "ab")
    fm("store", "in", "/in")
    workers_elsewhere(cluster, work, "cd")
    for worker in leaving:
        worker.terminate()
    assert [worker.wait(60) for worker in leaving] == [0, 0]
    staying = {node.id for node in cluster.until_status(lambda status: len(status.workers) == 2).workers}
    assert list(holders("/in/*").values()) == [staying] * len(contents)
    assert fm("cat", "/in/*") == b"".join(contents)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT], ids=["grace 0", "ctrl-c"])
def test_of_two_holders_that_leave_at_once_one_says_that_it_has_the_last_copies(cluster, work, signal_number):
    cluster.up(workers=0)
    leaving = workers_elsewhere(cluster, work, "ab", "--grace", 0)
    put("/f", "1"), put("/g", "2")
    for worker in leaving:
        worker.send_signal(signal_number)
    statuses = [worker.wait(60) for worker in leaving]
    assert 1 in statuses
    home, log = work / "ab"[statuses.index(1)], leaving[statuses.index(1)].log()
    assert f"last copy of 2 stored files. The data stays in {home}/nodes/worker-0/store-v1" in log
    assert f"Start one with MAPREDUCE_HOME={home}." in log


def test_a_worker_on_its_own_machine_waits_for_another_to_take_its_last_copies(cluster, work):
    cluster.up(workers=0)
    (leaving,) = workers_elsewhere(cluster, work, "a")
    put("/f", "1")
    leaving.terminate()
    leaving.until_logged("last copies of stored files to hand over")
    cluster.start("worker")
    assert leaving.wait(60) == 0
    assert fm("cat", "/f") == b"1"


def test_a_lone_worker_beside_the_master_leaves_at_once_and_fails_unless_all_are_stopped(cluster, work):
    cluster.up(workers=0)
    worker = cluster.start("worker", "--grace", 600)
    put("/f", "1")
    worker.terminate()
    assert worker.wait(60) == 1
    assert "has left with the last copy of 1 stored file." in worker.log()

    worker = cluster.start("worker").until_logged("joined as a worker")
    assert fm("cat", "/f") == b"1"
    command("stop")
    assert worker.wait(60) == 0


def test_a_worker_that_leaves_with_no_master_says_that_it_cannot_tell(cluster, work):
    cluster.up(workers=0)
    (worker,) = workers_elsewhere(cluster, work, "a")
    put("/f", "1")
    cluster.master.kill()
    worker.until_logged("lost master").send_signal(signal.SIGINT)
    assert worker.wait(60) == 1
    assert "may have left with the last copy of up to 1 stored file." in worker.log()


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT], ids=["sigterm", "ctrl-c"])
def test_a_node_that_is_the_whole_cluster_stops_cleanly_and_its_files_can_be_read(
    cluster, work, signal_number
):
    node = cluster.start("node", "--slots", 1, "--grace", 600).until_logged("joined as a worker")
    put("/f", "1")
    node.send_signal(signal_number)
    assert node.wait(60) == 0
    assert fm("cat", "/f") == b"1"


def test_a_node_that_leaves_a_backup_without_the_files_fails(cluster, work):
    node = cluster.start("node", "--slots", 1).until_logged("joined as a worker")
    cluster.start("backup", "--join", cluster.token, env={"MAPREDUCE_HOME": str(work / "other")})
    cluster.until_status(lambda status: status.backups)
    put("/f", "1")
    node.terminate()
    assert node.wait(60) == 1
    assert "has left with the last copy of 1 stored file." in node.log()
