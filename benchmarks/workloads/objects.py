"""Keys and values of other types than strings and numbers."""

from functools import partial

from benchmarks import datasets
from benchmarks.contenders.ours import baseline, embedded
from benchmarks.contenders.peers import loop
from benchmarks.workload import Bench, Contender, Workload, near_baseline


def readings(job: str, count: int, bench: Bench) -> list[Contender]:
    source = datasets.readings(bench, bench.scaled(count))
    return [embedded(bench, job, source), *baseline(bench, job, source), loop(bench, job, source)]


WORKLOADS = [
    Workload(name, title, partial(readings, name.replace("-", "_"), count), [near_baseline(1.1)])
    for name, title, count in [
        ("dataclass-values", "1 M readings, each a dataclass", 1_000_000),
        ("numpy-values", "500 k readings, each an array of 16 numbers", 500_000),
        ("date-keys", "2 M readings of 3,650 dates", 2_000_000),
    ]
]
