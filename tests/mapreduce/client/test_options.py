"""profile=, quiet= and slots=, and how all the keywords are read."""

import os
import time

import pytest

from framework.plan import MAX_PROFILED, Metrics
from mapreduce import Items, JobFailed, MapReduce, mapreduce, submit
from mapreduce.client import history
from mapreduce.options import RunOptions
from tests.support.jobs import add, words

pytestmark = pytest.mark.usefixtures("work")


@pytest.mark.compiled
def test_a_keyword_beats_its_variable_and_nonsense_is_refused(monkeypatch):
    monkeypatch.setenv("MAPREDUCE_QUIET", "yes")
    monkeypatch.setenv("MAPREDUCE_SLOTS", "3")
    assert RunOptions.of(quiet=False) == RunOptions(slots=3)
    with pytest.raises(ValueError, match="limit must be a whole number from 1, not 0"):
        RunOptions.of(limit=0)
    monkeypatch.setenv("MAPREDUCE_PDB", "maybe")
    with pytest.raises(JobFailed, match="MAPREDUCE_PDB must be 1 or 0"):
        RunOptions.of()


def test_a_profile_gives_each_of_the_users_functions_its_own_time_over_all_tasks(capsys):
    def look_up(word):
        time.sleep(0.02)
        return word

    def slow(_, word):
        return [(look_up(word), 1)]

    result = mapreduce(MapReduce(Items("abcd"), slow, add), "inline", profile=True)
    by_name = {name.split()[0].rpartition(".")[2]: seconds for name, seconds in result.profile.items()}
    assert by_name.keys() == {"look_up", "slow", "add"}
    assert result.stats["map_tasks"] > 1
    assert by_name["look_up"] >= 0.08
    assert f"test_options.py:{look_up.__code__.co_firstlineno})\n" in capsys.readouterr().err
    assert history.recall(result.id).view.metrics.profile == result.profile
    assert not mapreduce(MapReduce(Items("a"), slow), "inline").profile


def test_a_sum_of_profiles_keeps_the_costliest():
    each = [Metrics(profile={"shared": 1.0, f"own {n}": float(n)}) for n in range(500)]
    profile = Metrics.sum(each).profile
    assert len(profile) == MAX_PROFILED
    assert list(profile.items())[:2] == [("shared", 500), ("own 499", 499)]


def test_quiet_leaves_only_errors_and_what_the_tasks_print(capfd):
    mapreduce(MapReduce(Items(["hello"]), lambda _, word: print(word)), "local", quiet=True)
    assert capfd.readouterr().err == "hello\n"
    with pytest.raises(JobFailed) as caught:
        submit(MapReduce(Items([1]), words), "inline", quiet=True).wait()
    assert capfd.readouterr().err == f"{caught.value}\n"


def test_slots_is_the_most_task_processes(capsys):
    result = mapreduce(MapReduce(Items(range(50)), lambda *_: [(os.getpid(), 1)], add), "local", slots=1)
    assert len(dict(result)) == 1
    assert "on 1 core\n" in capsys.readouterr().err
