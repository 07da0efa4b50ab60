"""Single faults on a healthy network, where the election and the takeover make exact promises."""

from collections import Counter
from itertools import permutations

import pytest

from framework.journal import Journal
from framework.messages import Cancel, Submit
from tests.framework.simulation.tasks import plain_plan
from tests.framework.simulation.world import World


def formed(keepers=2, workers=2, seed=0):
    world = World(seed, keepers, workers)
    assert world.run(5, world.settled)
    return world


def leader(world):
    (master,) = world.masters()
    return master


def state(host, job="job"):
    return Journal(host.disk.values()).state(job)


def split(world, *side):
    names = [*world.hosts, "client"]
    world.cuts = {(a, b) for a, b in permutations(names, 2) if (a in side) != (b in side)}


def runs_of_each_task(world):
    return Counter((attempt.stage, attempt.task) for attempt, _ in world.ledger.attempts.values())


def test_a_quiet_cluster_holds_no_election():
    world = formed(keepers=3)
    world.run(300)
    assert list(world.leaders) == [(1, "k0")]
    assert not any("lost" in line for line in world.story)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("fault", "limit_s"), [("kill", 3), ("terminate", 1.5), ("freeze", 10)])
def test_a_backup_hands_out_tasks_soon_and_none_runs_twice(seed, fault, limit_s):
    world = formed(keepers=3, seed=seed)
    world.client.request(Submit(plain_plan("job", maps=30, speculate=False)))
    world.run(10, lambda: len(world.ledger.attempts) > 5)
    getattr(world.hosts["k0"], fault)()
    struck_at = world.now
    assert world.run(60, lambda: state(world.hosts["k1"]) == "succeeded")
    assert list(world.leaders) == [(1, "k0"), (2, "k1")]
    handed_out_at = min(at for id_, (_, at) in world.ledger.attempts.items() if id_.startswith("2."))
    assert handed_out_at - struck_at < limit_s
    assert set(runs_of_each_task(world).values()) == {1}


def test_a_new_master_waits_for_a_worker_that_answered_in_the_election_but_is_slow_to_join():
    world = formed()
    world.client.request(Submit(plain_plan("job", maps=30, speculate=False)))
    world.run(10, lambda: len(world.ledger.attempts) > 8)
    world.hosts["k0"].kill()
    assert world.run(5, lambda: not world.hosts["k1"].role.election.master)
    assert world.run(5, lambda: "w0" in world.hosts["k1"].role.election.witnesses)
    world.hosts["w0"].freeze()
    world.after(4, world.hosts["w0"].thaw)
    assert world.run(60, lambda: state(world.hosts["k1"]) == "succeeded")
    assert set(runs_of_each_task(world).values()) == {1}


def test_a_backup_that_alone_cannot_reach_the_master_does_not_take_over():
    world = formed()
    world.cuts = {("k0", "k1"), ("k1", "k0")}
    world.run(60)
    assert list(world.leaders) == [(1, "k0")]


def test_a_backup_does_not_lead_a_cluster_that_never_had_a_master():
    world = World(0, keepers=2, workers=1)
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
    world = formed(keepers=1)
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
    assert world.run(30, lambda: all(state(keeper) == "succeeded" for keeper in world.keepers))
    assert leader(world).name == "k1"


def test_a_cancel_on_one_side_of_a_split_comes_too_late_for_a_job_that_the_other_finished():
    world = formed()
    world.client.request(Submit(plain_plan("job")))
    assert world.run(5, lambda: world.client.replied)
    split(world, "k0", "client")
    world.client.request(Cancel("job"))
    assert world.run(60, lambda: [state(keeper) for keeper in world.keepers] == ["cancelled", "succeeded"])
    world.cuts.clear()
    assert world.run(10, lambda: state(world.hosts["k0"]) == "succeeded")
