"""Keys and values of other types than strings and numbers."""

from functools import partial
from pathlib import Path

from benchmarks import answers, datasets
from benchmarks.contenders.ours import baseline, embedded, run_program
from benchmarks.contenders.peers import loop
from benchmarks.workload import Bench, Contender, Figures, Target, Workload, near_baseline

DAY_TYPES = ("naive", "offset", "zoneinfo", "decimal")
NEAR_NAIVE = [
    Target(f"{kind} time over naive", f"{kind}.seconds", "naive.seconds", at_most=1.3)
    for kind in DAY_TYPES[1:]
]


def readings(job: str, count: int, bench: Bench) -> list[Contender]:
    source = datasets.readings(bench, bench.scaled(count))
    return [embedded(bench, job, source), *baseline(bench, job, source), loop(bench, job, source)]


def results(output: Path) -> list[bytes]:
    """Return an output's values without its keys, since each type of key is written in its own way."""
    return sorted(line.partition(b"\t")[2] for line in answers.lines(output))


def by_type(program: str, bench: Bench) -> list[Contender]:
    """Return the same job with its days as objects of each type."""
    source = datasets.readings(bench, bench.scaled(2_000_000))

    def run(kind: str, output: Path) -> Figures:
        return run_program(program, source, output, bench.environment() | {"DAY_TYPE": kind})

    return [Contender(kind, partial(run, kind), read=results) for kind in DAY_TYPES]


WORKLOADS = [
    Workload(name, title, partial(readings, name.replace("-", "_"), count), [near_baseline(1.1)])
    for name, title, count in [
        ("dataclass-values", "1 M readings, each a dataclass", 1_000_000),
        ("numpy-values", "500 k readings, each an array of 16 numbers", 500_000),
        ("date-keys", "2 M readings of 3,650 dates", 2_000_000),
    ]
]
WORKLOADS += [
    Workload(
        f"typed-{role}",
        f"2 M readings, with naive datetimes, zoned ones or Decimals as {role}",
        partial(by_type, f"typed_{role}"),
        NEAR_NAIVE,
    )
    for role in ("keys", "values")
]
