"""Mappers and reducers over lines of text."""

from functools import partial
from pathlib import Path

from benchmarks import datasets
from benchmarks.contenders.ours import baseline, embedded, on_cluster
from benchmarks.contenders.peers import all_peers, dask_bag, loop
from benchmarks.workload import (
    MB,
    Bench,
    Contender,
    Target,
    Workload,
    aim,
    faster_than,
    near_baseline,
    near_embedded,
)


def everyone(bench: Bench, job: str, source: Path) -> list[Contender]:
    ours = [embedded(bench, job, source), on_cluster(bench, job, source), *baseline(bench, job, source)]
    return [*ours, *all_peers(bench, job, source)]


def words(job: str, bench: Bench) -> list[Contender]:
    return everyone(bench, job, datasets.text(bench, bench.scaled(100 * MB)))


def sessions(bench: Bench) -> list[Contender]:
    return everyone(bench, "sessions", datasets.events(bench, bench.scaled(3_000_000)))


def small(bench: Bench) -> list[Contender]:
    source = datasets.text(bench, 170_000, files=1)
    return [
        embedded(bench, "wordcount", source),
        on_cluster(bench, "wordcount", source),
        *baseline(bench, "wordcount", source),
        dask_bag(bench, "wordcount_combiner", source, once=False),
        loop(bench, "wordcount", source),
    ]


CLUSTER = near_embedded("cluster", 1.15)

WORKLOADS = [
    Workload(
        "wordcount",
        "100 MB of text, every pair shuffled",
        partial(words, "wordcount"),
        [faster_than("spark", 5), faster_than("pool", 1.25), CLUSTER, aim("spark", 7)],
    ),
    Workload(
        "wordcount-combiner",
        "100 MB of text, with a combiner",
        partial(words, "wordcount_combiner"),
        [faster_than("spark", 4), CLUSTER, aim("spark", 5), aim("pool", 1)],
    ),
    Workload(
        "sessions",
        "3 M events of 600 k users, tuple values",
        sessions,
        [faster_than("spark", 5), CLUSTER, aim("spark", 7), aim("pool", 1)],
    ),
    Workload(
        "small",
        "word count of one 170 kB file, at any scale",
        small,
        [
            Target("whole process over Dask's", "embedded.seconds", "dask-bag.process_seconds", at_most=0.25),
            near_baseline(1),
        ],
    ),
]
