"""A failure prints its seed and its story. `CHAOS_SEED=n` plays that seed alone."""

import inspect
import os
import sys
import textwrap

import pytest

from framework.roles.election import Election
from framework.roles.metadata.versions import Versions
from framework.roles.replication import Replication
from framework.tracker.job import TrackedJob
from tests.framework.simulation.chaos import play

ONE = os.environ.get("CHAOS_SEED")
SEEDS = [int(ONE)] if ONE else range(int(os.environ.get("CHAOS_SEEDS", 300)))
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
    }
    for seed in range(300):
        story = "\n".join(play(seed).story)
        if not (signs := {sign for sign in signs if sign not in story}):
            return
    pytest.fail(f"never seen: {signs}")


@pytest.mark.parametrize(
    ("method", "right", "wrong", "complaint"),
    [
        (
            Election.receive,
            "if envelope.epoch > self.epoch and",
            "if envelope.epoch > self.epoch and not self.leading and",
            "did not come to rest|a storm of envelopes",
        ),
        (
            Election.receive,
            "if envelope.epoch > self.epoch and",
            "if envelope.epoch != self.epoch and",
            "earlier epoch",
        ),
        (TrackedJob._assign_versions, "other.round.digest", "0", "two different inputs|were mixed|counters"),
        (Replication._on_live_backups, "backup.revision >= revision", "True", "acknowledged before"),
        (Replication.has_majority, "2 * len(self.behind(revision))", "0", "not linearizable"),
        (Versions.resolutions, "(aside, Write(", "(Write(path, None, ()), Write(", "write is gone"),
    ],
    ids=[
        "master ignores a higher epoch",
        "any epoch is obeyed",
        "no input digests",
        "no wait for backups",
        "no majority",
        "the last write wins",
    ],
)
def test_the_simulation_fails_when_a_check_is_broken_on_purpose(monkeypatch, method, right, wrong, complaint):
    source, module, broken = textwrap.dedent(inspect.getsource(method)), sys.modules[method.__module__], {}
    assert source.count(right) == 1
    exec(source.replace(right, wrong), vars(module), broken)
    monkeypatch.setattr(f"{method.__module__}.{method.__qualname__}", broken[method.__name__])
    with pytest.raises(AssertionError, match=f"^[^\n]*({complaint})"):
        for seed in range(3000):
            play(seed)
