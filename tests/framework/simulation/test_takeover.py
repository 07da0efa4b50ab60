"""Single faults on a healthy network, where the election and the takeover make exact promises."""

from collections import Counter
from itertools import cycle, pairwise, permutations

import pytest

from framework.journal.records import JOB, Journal
from framework.plan import Plan
from framework.protocol.messages import Cancel, Submit, Watch
from tests.framework.simulation.tasks import plain_plan, stage
from tests.framework.simulation.world import World


def formed(members=2, workers=2, seed=0):
    world = World(seed, members, workers)
    assert world.run(5, world.settled)
    world.run(0.2)
    return world


def leader(world):
    (master,) = world.masters()
    return master


def state(host, job="job"):
    return Journal(record for key, record in host.disk.items() if key == JOB + job).state(job)


def split(world, *side):
    names = [*world.hosts, *world.clients]
    world.cuts = {(a, b) for a, b in permutations(names, 2) if (a in side) != (b in side)}


def runs_of_each_task(world):
    return Counter((attempt.stage, attempt.task) for attempt, _ in world.ledger.attempts.values())


def test_a_quiet_cluster_holds_no_election():
    world = formed(members=3)
    world.run(300)
    assert list(world.leaders) == [(1, "k0")]
    assert not any("lost" in line for line in world.story)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("fault", "limit_s"), [("kill", 0.5), ("terminate", 0.5), ("freeze", 7)])
def test_a_backup_has_every_worker_soon_and_no_task_runs_twice(seed, fault, limit_s):
    world = formed(members=3, seed=seed)
    world.client.request(Submit(plain_plan("job", maps=30, speculate=False)))
    world.run(10, lambda: len(world.ledger.attempts) > 5)
    getattr(world.hosts["k0"], fault)()
    struck_at = world.now
    assert world.run(60, lambda: state(world.hosts["k1"]) == "succeeded")
    assert list(world.leaders) == [(1, "k0"), (2, "k1")]
    joins = [float(line.split()[0]) for line in world.story if " k1  worker " in line]
    assert len(joins) == 2 and max(joins) - struck_at < limit_s
    assert set(runs_of_each_task(world).values()) == {1}


def test_a_new_master_waits_for_a_worker_that_answered_in_the_election_but_is_slow_to_join():
    world = formed()
    world.client.request(Submit(plain_plan("job", maps=30, speculate=False)))
    world.run(10, lambda: len(world.ledger.attempts) > 8)
    world.hosts["k0"].kill(powered=False)
    assert world.run(10, lambda: not world.hosts["k1"].role.election.master)
    assert world.run(5, lambda: "w0" in world.hosts["k1"].role.election.heard_from)
    world.hosts["w0"].freeze()
    world.after(4, world.hosts["w0"].thaw)
    assert world.run(60, lambda: state(world.hosts["k1"]) == "succeeded")
    assert set(runs_of_each_task(world).values()) == {1}


def late_in_a_chain(workers, seed):
    """Returns a world in which the last of eleven stages has begun, and the first have been freed."""
    world = formed(workers=workers, seed=seed)
    chain = [stage(name, "pure", 6, before, speculate=False) for before, name in pairwise("0123456789X")]
    stages = stage("0", "pure", 6, speculate=False), *chain, stage("commit", "commit", 1, "X")
    world.client.request(Submit(Plan("job", "chain", stages)))
    assert world.run(200, lambda: ("X", 0) in runs_of_each_task(world))
    held = {attempt.stage for worker in world.workers for attempt, _ in worker.executor.blocks.values()}
    assert min(held) >= ("8" if workers > 1 else "9")
    return world


@pytest.mark.parametrize("workers", [1, 3])
def test_a_takeover_runs_no_task_again_whose_blocks_were_freed(workers):
    world = late_in_a_chain(workers, seed=0)
    world.hosts["k0"].kill()
    assert world.run(60, lambda: state(world.hosts["k1"]) == "succeeded")
    assert set(runs_of_each_task(world).values()) == {1}


@pytest.mark.parametrize("victims", [["w0"], ["w1"], ["w0", "k0"], ["w2", "k0"]], ids=" ".join)
def test_losing_a_worker_late_in_a_chain_costs_only_its_own_latest_tasks(victims):
    world = late_in_a_chain(workers=3, seed=1)
    for name in victims:
        world.hosts[name].kill()
    assert world.run(60, lambda: state(world.hosts["k1"]) == "succeeded")
    again = {task for task, runs in runs_of_each_task(world).items() if runs > 1}
    assert again and {name for name, _ in again} <= {"9", "X"} and len(again) <= 6


def test_a_backup_that_alone_cannot_reach_the_master_does_not_take_over():
    world = formed()
    world.cuts = {("k0", "k1"), ("k1", "k0")}
    world.run(60)
    assert list(world.leaders) == [(1, "k0")]


def test_a_backup_does_not_lead_a_cluster_that_never_had_a_master():
    world = World(0, members=2, workers=1)
    world.hosts["k0"].kill()
    world.run(60)
    assert not world.leaders


def test_a_master_that_returns_joins_as_a_backup():
    world = formed()
    world.hosts["k0"].kill()
    assert world.run(5, world.settled)
    world.hosts["k0"].start()
    assert world.run(5, world.settled)
    assert leader(world).name == "k1"


def test_a_master_that_starts_waits_for_a_leader_that_is_slow_to_answer():
    world = formed(workers=0)
    world.hosts["k0"].kill()
    assert world.run(5, world.settled)
    world.hosts["k1"].freeze()
    world.hosts["k0"].start()
    world.run(3)
    world.hosts["k1"].thaw()
    assert world.run(5, world.settled)
    assert list(world.leaders) == [(1, "k0"), (2, "k1")]


def test_a_master_that_was_frozen_does_not_blame_its_workers():
    world = formed(members=1)
    world.hosts["k0"].freeze()
    world.run(30)
    world.hosts["k0"].thaw()
    assert world.run(5, world.settled)
    assert not any("was lost" in line for line in world.story)


def test_a_split_has_two_masters_and_the_lower_hands_over_its_jobs_when_it_heals():
    world = formed()
    split(world, "k0", "client")
    world.client.request(Submit(plain_plan("job")))
    assert world.run(30, lambda: len(world.masters()) == 2 and world.client.replied)
    assert (state(world.hosts["k0"]), state(world.hosts["k1"])) == ("running", None)
    world.cuts.clear()
    assert world.run(30, lambda: all(state(member) == "succeeded" for member in world.members))
    assert leader(world).name == "k1"


def test_a_job_that_succeeded_and_left_the_history_has_no_error(monkeypatch):
    monkeypatch.setattr("framework.journal.records.HISTORY_JOBS", 2)
    world = formed()
    for job in "abc":
        world.client.request(Submit(plain_plan(job)))
        assert world.run(30, lambda job=job: state(leader(world), job) == "succeeded")
    view = leader(world).role.master.status.update(Watch("a")).job
    assert (view.state, view.expired, view.error) == ("succeeded", True, "")


def test_a_cancel_on_one_side_of_a_split_comes_too_late_for_a_job_that_the_other_finished():
    world = formed()
    world.client.request(Submit(plain_plan("job")))
    assert world.run(5, lambda: world.client.replied)
    split(world, "k0", "client")
    world.client.request(Cancel("job"))
    assert world.run(60, lambda: [state(member) for member in world.members] == ["cancelled", "succeeded"])
    world.cuts.clear()
    assert world.run(10, lambda: state(world.hosts["k0"]) == "succeeded")


def test_a_stale_master_that_restarts_as_the_current_one_dies_leaves_the_lead_to_the_freshest():
    world = formed(members=3)
    world.hosts["k0"].kill()
    assert world.run(5, world.settled)
    world.client.request(Submit(plain_plan("job", maps=30, speculate=False)))
    world.run(10, lambda: len(world.ledger.attempts) > 10)
    leader(world).kill(powered=False)
    world.hosts["k0"].start()
    assert world.run(60, lambda: state(world.hosts["k0"]) == "succeeded")
    assert list(world.leaders) == [(1, "k0"), (2, "k1"), (3, "k2")]
    assert set(runs_of_each_task(world).values()) == {1}


@pytest.mark.parametrize("name", ["w0", "k1"])
def test_a_node_that_restarts_after_its_clock_was_set_back_joins(name):
    world = formed()
    world.hosts[name].kill()
    world.hosts[name].skew_s -= 3600
    world.hosts[name].start()
    assert world.run(2, world.settled)


def test_workers_without_a_master_run_the_tasks_that_they_have_in_hand_and_none_twice():
    world = formed(members=1)
    world.client.request(Submit(plain_plan("job", maps=30, speculate=False)))
    world.run(10, lambda: len(world.ledger.attempts) > 5)
    world.hosts["k0"].kill()
    begun = len(world.ledger.attempts)
    world.run(10)
    assert len(world.ledger.attempts) - begun == sum(worker.slots for worker in world.workers)
    world.hosts["k0"].start()
    assert world.run(60, lambda: state(world.hosts["k0"]) == "succeeded")
    assert set(runs_of_each_task(world).values()) == {1}


def test_a_job_runs_on_the_last_of_three_members():
    world = formed(members=3)
    world.hosts["k0"].kill(), world.hosts["k1"].kill()
    world.client.request(Submit(plain_plan("job")))
    assert world.run(30, lambda: state(world.hosts["k2"]) == "succeeded")


def test_forty_workers_without_a_master_say_little():
    world = formed(members=1, workers=40)
    world.hosts["k0"].kill()
    world.run(5)
    before = world.envelopes
    world.run(10)
    assert (world.envelopes - before) / 40 / 10 < 4
    world.hosts["k0"].start()
    assert world.run(2, world.settled)


@pytest.mark.parametrize("seed", range(4))
def test_a_job_of_long_tasks_ends_while_a_worker_is_killed_every_four_seconds(seed):
    world = formed(members=1, workers=4, seed=seed)
    world.task_s, oldest_first = (10, 10), cycle(world.workers)
    world.client.request(Submit(plain_plan("job", maps=24)))
    while not world.run(4, lambda: state(world.hosts["k0"]) not in (None, "running")) and world.now < 400:
        (worker := next(oldest_first) if seed % 2 else world.random.choice(world.workers)).kill()
        worker.start()
    assert state(world.hosts["k0"]) == "succeeded"


def test_no_task_runs_twice_while_a_worker_is_drained_every_four_seconds():
    world = formed(members=1, workers=4)
    world.client.request(Submit(plain_plan("job", maps=200, speculate=False)))
    for worker in world.workers * 10:
        if not world.run(4, lambda: state(world.hosts["k0"]) == "succeeded"):
            worker.drain()
    assert state(world.hosts["k0"]) == "succeeded"
    assert set(runs_of_each_task(world).values()) == {1}
