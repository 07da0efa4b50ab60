"""Group-bys and a join over CSV and JSON Lines."""

from functools import partial
from pathlib import Path

from benchmarks import datasets
from benchmarks.contenders.growth import FLAT_MEMORY, tenfold
from benchmarks.contenders.ours import baseline, embedded
from benchmarks.contenders.peers import all_peers, loop
from benchmarks.workload import MB, Bench, Contender, Target, Workload, aim, faster_than


def everyone(bench: Bench, job: str, source: Path) -> list[Contender]:
    return [embedded(bench, job, source), *baseline(bench, job, source), *all_peers(bench, job, source)]


def group_by(job: str, suffix: str, bench: Bench) -> list[Contender]:
    source = datasets.sales(bench, bench.scaled(200 * MB), suffix)
    return everyone(bench, job, source)


def join(bench: Bench) -> list[Contender]:
    source = datasets.shop(bench, bench.scaled(2_000_000), bench.scaled(200_000))
    return everyone(bench, "join", source)


def reader_memory(job: str, suffix: str, bench: Bench) -> list[Contender]:
    def at(times: int) -> list[Contender]:
        source = datasets.sales(bench, times * bench.scaled(200 * MB), suffix)
        return [embedded(bench, job, source), loop(bench, job, source)]

    return tenfold(at)


def speed(must: float, hoped: float) -> list[Target]:
    return [faster_than("spark", must), aim("spark", hoped), aim("pool", 1)]


WORKLOADS = [
    Workload("csv", "group-by over 200 MB of CSV", partial(group_by, "groupby_csv", ".csv"), speed(2.5, 3.5)),
    Workload(
        "json",
        "group-by over 200 MB of JSON Lines",
        partial(group_by, "groupby_json", ".jsonl"),
        speed(3.5, 4.5),
    ),
    Workload("join", "2 M orders with 200 k customers", join, speed(5, 7)),
    Workload(
        "csv-memory",
        "group-by over 200 MB and 2 GB of CSV",
        partial(reader_memory, "groupby_csv", ".csv"),
        [FLAT_MEMORY],
        by_default=False,
    ),
    Workload(
        "json-memory",
        "group-by over 200 MB and 2 GB of JSON Lines",
        partial(reader_memory, "groupby_json", ".jsonl"),
        [FLAT_MEMORY],
        by_default=False,
    ),
]
