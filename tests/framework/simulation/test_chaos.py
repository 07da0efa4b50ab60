"""A failure prints its seed and its story. `CHAOS_SEED=n` plays that seed alone."""

import os

import pytest
from msgspec.structs import replace

from framework.roles.election import Election
from framework.roles.metadata.versions import Versions
from framework.roles.replication import Replication
from framework.tracker.stage import TrackedStage
from framework.tracker.stage_graph import StageGraph
from framework.tracker.tasksets import TaskSet
from tests.framework.simulation.chaos import play

ONE = os.environ.get("CHAOS_SEED")
SEEDS = [int(ONE)] if ONE else range(int(os.environ.get("CHAOS_SEEDS", 100)))
BATCH = 50


@pytest.mark.parametrize("first", range(0, len(SEEDS), BATCH))
def test_after_any_faults_one_master_leads_and_every_job_ends_with_one_consistent_output(first):
    for seed in SEEDS[first : first + BATCH]:
        play(seed)


def test_a_seed_replays_exactly():
    assert play(7).story == play(7).story


def test_the_seeds_reach_every_kind_of_trouble():
    signs = {
        *("IS KILLED", "LOSES POWER", "THAWS", "CUT for", "stepping down", "resumed", "was lost", " left"),
        *("missing or corrupt", "out of reach", "is slow on", "at checkpoint 2", "after 4 tries"),
        *("succeeded", "cancelled", "adopts", "scratch is full", "OLD JOURNAL", "CLOCK SET", "deletes"),
        *("frees", "few task 0 finished", "many task 2 finished"),
    }
    for seed in range(300):
        story = "\n".join(play(seed).story)
        if not (signs := {sign for sign in signs if sign not in story}):
            return
    pytest.fail(f"never seen: {signs}")


def keep_only_the_last_write(versions, now, resolutions=Versions.resolutions):
    for transaction in resolutions(versions, now):
        yield replace(transaction, writes=transaction.writes[1:])


def begin_as_if_nothing_was_emitted(tracked, version, task_set, _=0, begin=TrackedStage.begin_version):
    begin(tracked, version, task_set)


SABOTAGE = {
    "master ignores a higher epoch": (
        (Election, "_is_later", lambda self, epoch: epoch > self.epoch and not self.leading),
        "did not come to rest|a storm of envelopes",
    ),
    "any epoch is obeyed": (
        (Election, "_is_later", lambda self, epoch: epoch != self.epoch),
        "earlier epoch",
    ),
    "no input digests": (
        (StageGraph, "_results_digest", lambda *_: 0),
        "two different inputs|were mixed|counters",
    ),
    "freed blocks still count": (
        (TaskSet, "free", lambda self, task: [self.holders[task]] if task in self.holders else []),
        "handed freed blocks",
    ),
    "sizes ignore what was emitted": (
        (TrackedStage, "begin_version", begin_as_if_nothing_was_emitted),
        "wrong size",
    ),
    "no wait for backups": ((Replication, "_on_live_backups", lambda *_: True), "acknowledged before"),
    "no majority": ((Replication, "has_majority", lambda *_: True), "not linearizable"),
    "the last write wins": ((Versions, "resolutions", keep_only_the_last_write), "write is gone"),
}
# Where each search starts. If a change moves the trouble to other seeds, the search only takes longer.
FIRST_SEEDS = {
    "master ignores a higher epoch": 11,
    "freed blocks still count": 25,
    "no majority": 307,
    "the last write wins": 226,
}


@pytest.mark.parametrize("name", SABOTAGE)
def test_the_simulation_fails_when_a_check_is_broken_on_purpose(monkeypatch, name):
    seam, complaint = SABOTAGE[name]
    monkeypatch.setattr(*seam)
    with pytest.raises(AssertionError, match=f"^[^\n]*({complaint})"):
        for seed in range(FIRST_SEEDS.get(name, 0), 3000):
            play(seed)
