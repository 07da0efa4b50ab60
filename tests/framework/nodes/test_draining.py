"""SIGTERM, as a spot machine gets it."""

import signal

import pytest

from mapreduce import submit
from tests.support.gates import FILES, Gate, word_count, write_input
from tests.support.programs import command, parts, until
from tests.support.store import fm, holders, put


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
