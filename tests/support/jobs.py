"""Small jobs that many tests share."""

import pytest

from mapreduce import Items, JobFailed, MapReduce, mapreduce

# Both must give the same result: behaviour may not change when data spills or is divided.
every_layout = pytest.mark.parametrize(
    "layout", [{"partitions": 1}, {"partitions": 3, "memory": 1, "split_size": 40}], ids=["plain", "spilled"]
)


def words(_, line):
    return [(word, 1) for word in line.split()]


def add(_, values):
    return sum(values)


def collect(_, values):
    return list(values)


def as_pair(_, item):
    return [item]


def run(*args, cluster="inline", **options):
    return mapreduce(MapReduce(*args, **options), cluster=cluster)


def group(pairs, reducer=collect, **options):
    return list(run(Items(pairs), as_pair, reducer, **options))


def write_a_part_for_each_task(monkeypatch):
    """Plan jobs as for a large output, which is neither gathered nor joined."""
    monkeypatch.setattr("mapreduce.planning.rules.small_outputs.ONE_PART_BYTES", -1)
    monkeypatch.setattr("mapreduce.planning.rules.small_outputs._is_built_in", lambda _: False)


def failure(*args, **options):
    with pytest.raises(JobFailed) as caught:
        run(*args, **options)
    return str(caught.value)
