"""Jobs with `memory="64MB"`, on data that is several times as large."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import datasets
from benchmarks.contenders.ours import PROGRAMS, embedded, on_cluster
from benchmarks.contenders.peers import loop
from benchmarks.processes import timed
from benchmarks.workload import Bench, Contender, Failed, Figures, Target, Workload

LIMIT_MB = 130
# As Python objects, so many pairs of each shape would pass the limit.
SHAPES = {
    "tiny-keys": 4_000_000,
    "one-key": 8_000_000,
    "empties": 500_000,
    "objects": 700_000,
    "arrays": 30_000,
    "long-keys": 25_000,
    "sort-key": 1_000_000,
    "sort-values": 1_500_000,
    "combiner": 2_000_000,
    "chain": 700_000,
}


def shapes(bench: Bench) -> list[Contender]:
    def run(shape: str, count: int, output: Path) -> Figures:
        command = [sys.executable, str(PROGRAMS / "shapes.py"), shape, str(count)]
        figures = timed(command, bench.environment(), stdout=output)
        if (arrived := int(output.read_text())) != count:
            raise Failed(f"{arrived} of {count} values reached the reducer")
        return figures

    return [
        Contender(shape, partial(run, shape, bench.scaled(count)), once=True, read=None)
        for shape, count in SHAPES.items()
    ]


def records(job: str, bench: Bench) -> list[Contender]:
    source = datasets.records(bench, bench.scaled(6_400_000))
    return [replace(contender(bench, job, source), once=True) for contender in (embedded, on_cluster, loop)]


def bounded(*contenders: str) -> list[Target]:
    return [Target(f"{c}: largest process in MB", f"{c}.largest_mb", at_most=LIMIT_MB) for c in contenders]


WORKLOADS = [
    Workload("memory-shapes", 'ten shapes of data with memory="64MB"', shapes, bounded(*SHAPES)),
    *(
        Workload(
            name,
            f'640 MB with memory="64MB", {keys}',
            partial(records, job),
            bounded("embedded", "cluster"),
            by_default=False,
        )
        for name, keys, job in [
            ("memory-distinct", "all keys distinct", "distinct_keys"),
            ("memory-same", "one key", "one_key"),
        ]
    ),
]
