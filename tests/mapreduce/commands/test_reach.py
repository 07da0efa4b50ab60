"""Following a command reads its scripts and every folder on the PATH, so it is done as seldom as can be."""

from functools import partial

import pytest

from mapreduce import mapreduce
from mapreduce.commands import dependencies, reach
from mapreduce.compat.mrjob import runner
from mapreduce.compat.mrjob.api.step import MRStep
from mapreduce.compat.mrjob.job import MRJob
from tests.support.programs import write


@pytest.fixture
def followed(work, monkeypatch):
    """Lists each command as it is followed."""
    commands, reach_of = [], reach.reach_of

    def listing(command, *rest):
        commands.append(command)
        return reach_of(command, *rest)

    for module in (reach, dependencies):
        monkeypatch.setattr(module, "reach_of", listing)
    for name in "abc":
        write(f"in/{name}", f"{name}\n")
    return commands


def test_streaming_follows_each_command_once(fm, followed):
    fm("streaming", "-input", "in", "-output", "out", "-mapper", "cat", "-reducer", "uniq")
    assert followed == ["cat", "uniq"]


class Piped(MRJob):
    def steps(self):
        return [MRStep(mapper_cmd="cat")]


def test_mrjob_follows_a_command_once_for_all_the_tasks_of_a_process(followed, monkeypatch):
    monkeypatch.setattr(runner.Runner, "launch", partial(mapreduce, cluster="inline"), raising=False)
    Piped(["in", "--output-dir", "out"]).sandbox().run_job()
    assert followed == ["cat"]
