"""Mappers and reducers over lines of text."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import datasets
from benchmarks.contenders.ours import embedded, on_cluster
from benchmarks.contenders.peers import all_peers, dask_bag, loop
from benchmarks.workload import (
    FLOOR_AIM,
    MB,
    SPARK_AIM,
    Bench,
    Contender,
    Target,
    Workload,
    faster_than,
    near_embedded,
)


def everyone(bench: Bench, job: str, source: Path) -> list[Contender]:
    return [embedded(bench, job, source), on_cluster(bench, job, source), *all_peers(bench, job, source)]


def words(job: str, bench: Bench) -> list[Contender]:
    return everyone(bench, job, datasets.text(bench, bench.scaled(100 * MB)))


def sessions(bench: Bench) -> list[Contender]:
    return everyone(bench, "sessions", datasets.events(bench, bench.scaled(3_000_000)))


def small(bench: Bench) -> list[Contender]:
    source = datasets.text(bench, 170_000, files=1)
    return [
        embedded(bench, "wordcount", source),
        on_cluster(bench, "wordcount", source),
        dask_bag(bench, "wordcount_combiner", source, once=False),
        loop(bench, "wordcount", source),
    ]


def past_memory(job: str, bench: Bench) -> list[Contender]:
    source = datasets.records(bench, bench.scaled(6_400_000))
    return [replace(contender(bench, job, source), once=True) for contender in (embedded, on_cluster, loop)]


MEMORY_TARGETS = [
    Target(f"{engine}: largest process in MB", f"{engine}.largest_mb", at_most=200)
    for engine in ("embedded", "cluster")
]

WORKLOADS = [
    Workload(
        "wordcount",
        "100 MB of text, every pair shuffled",
        partial(words, "wordcount"),
        [faster_than("spark", 2), near_embedded("cluster", 1.25), SPARK_AIM, FLOOR_AIM],
    ),
    Workload(
        "wordcount-combiner",
        "100 MB of text, with a combiner",
        partial(words, "wordcount_combiner"),
        [faster_than("spark", 1.7), near_embedded("cluster", 1.25), SPARK_AIM],
    ),
    Workload(
        "sessions",
        "3 M events of 600 k users, tuple values",
        sessions,
        [faster_than("spark", 2), near_embedded("cluster", 1.25), SPARK_AIM],
    ),
    Workload(
        "small",
        "word count of one 170 kB file, at any scale",
        small,
        [Target("whole process over Dask's", "embedded.seconds", "dask-bag.process_seconds", at_most=0.25)],
    ),
    Workload(
        "memory-distinct",
        '640 MB with memory="64MB", all keys distinct',
        partial(past_memory, "distinct_keys"),
        MEMORY_TARGETS,
    ),
    Workload(
        "memory-same", '640 MB with memory="64MB", one key', partial(past_memory, "one_key"), MEMORY_TARGETS
    ),
]
