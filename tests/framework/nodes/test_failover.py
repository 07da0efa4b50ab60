import os
import signal
from contextlib import ExitStack
from itertools import product

import pytest

from framework.system.locks import lock
from mapreduce import Items, MapReduce, get_job, mapreduce, submit
from mapreduce.errors import JobCancelled, JobFailed
from tests.support.cluster import ended
from tests.support.gates import FILES, Gate, word_count
from tests.support.programs import command, parts, until


def held_at(phase, work):
    """A job that has reached its gate, and the gate."""
    gate = Gate(work, phase)
    job = submit(word_count(work, gate))
    until(gate.notes)
    return job, gate


def finish(job, gate):
    gate.open()
    result = job.wait(120)
    return parts(gate.folder / "out"), result.counters


def lone_attempt(cluster, job, stage):
    """The gated attempt, once the other tasks of its stage have finished."""

    def find():
        view = cluster.job(job.id)
        only_one_left = any(s.name == stage and s.finished == s.tasks - 1 for s in view.stages)
        return only_one_left and next(
            (a for a in view.attempts if (a.stage, a.state) == (stage, "running")), None
        )

    return until(find)


@pytest.mark.parametrize(
    ("phase", "victims"),
    [
        *product(["map", "shuffle", "reduce", "commit"], ["master", "worker"]),
        *product(["shuffle", "commit"], ["master and worker"]),
    ],
)
def test_a_job_gives_the_same_bytes_whichever_node_is_killed_whenever(
    cluster, work, undisturbed, phase, victims
):
    cluster.up(workers=2, backups=1)
    job, gate = held_at("reduce" if phase == "commit" else phase, work)
    with ExitStack() as held:
        if phase == "commit":  # it waits for the output folder, as it would while another job commits
            held.enter_context(lock(work / "out" / "_temporary" / ".lock"))
            gate.open()
        gated = lone_attempt(cluster, job, "reduce" if phase == "shuffle" else phase)
        nodes = {"master": cluster.master, "worker": cluster.process_of(gated.worker)}
        doomed = [nodes[name] for name in victims.split(" and ")]
        orphans = [process for node in doomed for process in node.descendants()]
        for node in doomed:
            node.kill()
        master = cluster.backups[0] if "master" in victims else cluster.master
        workers = {node.pid for node in cluster.workers if node not in doomed}
        cluster.until_status(lambda s: s.master.pid == master.pid and {w.pid for w in s.workers} == workers)
        until(lambda: ended(orphans))

    assert finish(job, gate) == undisturbed
    attempts = cluster.job(job.id).attempts
    *_, counted = (a for a in attempts if (a.stage, a.task, a.state) == (gated.stage, gated.task, "finished"))
    if "worker" in victims:
        assert counted.worker != gated.worker
    else:
        assert counted.id == gated.id
        assert len(gate.notes("maps")) == FILES
    assert sorted(os.listdir(work / "out")) == ["_SUCCESS", *undisturbed[0]]
    # All that may be left is the scratch of a killed worker, which the next one to start clears.
    until(lambda: len(list(cluster.home.glob("scratch/*/job-*"))) <= ("worker" in victims))
    survivors = [node for node in cluster.workers if node not in doomed]
    until(lambda: all(len(node.descendants()) == 1 for node in survivors))  # the template


def test_the_next_worker_clears_the_scratch_of_one_that_was_killed(cluster, work, undisturbed):
    cluster.up()
    job, gate = held_at("reduce", work)
    (left,) = cluster.home.glob("scratch/*/job-*")
    cluster.workers[0].kill()
    cluster.workers[0].wait()
    cluster.start("worker")
    assert finish(job, gate) == undisturbed
    assert not left.parent.exists()


def test_a_second_and_third_failover_work_as_the_first_did(cluster, work, undisturbed):
    cluster.up(backups=1)
    token = cluster.token
    job, gate = held_at("reduce", work)
    master, backup = cluster.master, cluster.backups[0]
    for epoch in 2, 3, 4:
        master.kill()
        backup.until_logged(f"epoch {epoch}")
        master, backup = backup, cluster.start("master", "--port", 0).until_logged("joined as a backup")
        cluster.until_status(lambda status: status.backups and status.workers)
        submit(MapReduce(Items([0]))).cancel()  # It is acknowledged only once the backup has caught up.
    assert finish(job, gate) == undisturbed
    assert len(gate.notes("maps")) == FILES
    assert (until(cluster.status).epoch, len(cluster.job(job.id).takeovers)) == (4, 3)
    # Of the nodes in the old token, only the worker is still there.
    elsewhere = {"MAPREDUCE_HOME": str(work / "elsewhere")}
    cluster.start("worker", "--join", token, env=elsewhere).until_logged("epoch 4")


def test_a_frozen_master_is_replaced_and_steps_down_when_it_wakes(cluster, work, undisturbed):
    cluster.up(backups=1, slots=2)
    job, gate = held_at("map", work)
    unwanted = submit(word_count(work, gate, "unwanted"))
    cluster.master.send_signal(signal.SIGSTOP)
    unwanted.cancel()
    with pytest.raises(JobCancelled):
        unwanted.wait(60)
    assert finish(job, gate) == undisturbed
    cluster.master.send_signal(signal.SIGCONT)
    cluster.master.until_logged("stepping down")
    status = cluster.until_status(lambda status: status.backups)
    assert (status.master.pid, status.backups[0].pid) == (cluster.backups[0].pid, cluster.master.pid)
    assert {view.id: view.state for view in status.jobs} == {job.id: "succeeded", unwanted.id: "cancelled"}


def test_a_master_that_wakes_late_does_not_commit_over_a_newer_job(cluster, work, undisturbed):
    cluster.up(slots=2)
    job, gate = held_at("reduce", work)
    last = lone_attempt(cluster, job, "reduce")
    cluster.master.send_signal(signal.SIGSTOP)
    gate.open()
    cluster.workers[0].until_logged(f"reduce task {last.task} finished")
    (work / "in" / "more").write_text("newer words")
    newer = mapreduce(word_count(work, Gate(work / "calm", "nowhere")), cluster="inline")
    expected = parts(work / "out")
    cluster.master.send_signal(signal.SIGCONT)
    with pytest.raises(JobFailed, match=f"job {newer.id} has written"):
        job.wait(120)
    assert [a.stage for a in cluster.job(job.id).attempts if a.state == "failed"] == ["commit"]
    assert parts(work / "out") == expected != undisturbed[0]


def test_with_no_backup_a_restarted_master_resumes_its_jobs(cluster, work, undisturbed, capfd):
    cluster.up()
    job, gate = held_at("reduce", work)
    cluster.master.kill()
    until(lambda: "run `make master`" in capfd.readouterr().err)
    cluster.start("master").until_logged(f"job {job.id}: resumed")
    assert finish(job, gate) == undisturbed
    assert len(gate.notes("maps")) == FILES


def test_jobs_and_history_outlast_the_death_of_every_node(cluster, work, undisturbed):
    cluster.up(backups=1)
    earlier = mapreduce(word_count(work, Gate(work / "calm", "nowhere"), "earlier"))
    job, gate = held_at("reduce", work)
    for node in cluster.nodes:
        node.kill()
        node.wait()
    cluster.start("worker")
    cluster.start("master")
    assert finish(job, gate) == undisturbed
    assert get_job(earlier.id).wait(60).counters == earlier.counters
    assert f"job {earlier.id}" not in cluster.nodes[-1].log()


def test_a_worker_on_a_second_sigterm_and_a_master_on_the_first_leave_at_once(cluster, work, undisturbed):
    cluster.up(workers=2, backups=1)
    job, gate = held_at("map", work)
    gated = lone_attempt(cluster, job, "map")
    worker = cluster.process_of(gated.worker)
    children = worker.descendants()
    worker.terminate()
    worker.until_logged("draining").terminate()
    assert worker.wait(20) == 0
    assert ended(children)
    assert len(list(cluster.home.glob("scratch/*"))) == 1
    cluster.master.until_logged(f"worker {gated.worker} left").terminate()
    assert cluster.master.wait(60) == 0
    assert finish(job, gate) == undisturbed


def test_of_several_nodes_the_first_leads_and_any_may_die(cluster, work, undisturbed):
    first = cluster.start("node", "--slots", 1).until_logged("leading as master")
    second_home = {"MAPREDUCE_HOME": str(work / "second")}
    second = cluster.start("node", "--slots", 1, env=second_home | {"MAPREDUCE_TOKEN": cluster.token})
    cluster.until_status(lambda status: (len(status.workers), len(status.backups)) == (2, 1))
    job, gate = held_at("reduce", work)
    first.kill()
    assert finish(job, gate) == undisturbed
    second.until_logged("leading as master")
    command("stop", env=second_home)
    assert second.wait(60) == 0
