"""Datasets beside the best MapReduce for the same work, with a hot key, and in little memory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import answers, datasets
from benchmarks.contenders.ours import run_program
from benchmarks.workload import MB, Bench, Contender, Figures, Target, Workload

BUDGET_MB = 128
PYTHON_MB = 60  # what a task process takes before it holds any records
HOT_SHARE = 0.8


def as_dataset(bench: Bench, job: str, source: Path, name: str = "dataset", **options: Any) -> Contender:
    def run(output: Path) -> Figures:
        return run_program("dataset_jobs", source, output, bench.environment() | {"JOB": job})

    return Contender(name, run, **options)


def as_steps(
    bench: Bench, program: str, source: Path, read: Callable[[Path], Any], **variables: str
) -> Contender:
    def run(output: Path) -> Figures:
        return run_program(program, source, output, bench.environment() | variables)

    return Contender("mapreduce", run, read=read)


def words(bench: Bench) -> list[Contender]:
    source = datasets.text(bench, bench.scaled(500 * MB))
    steps = as_steps(bench, "wordcount_csv", source, answers.counts)
    return [steps, as_dataset(bench, "words", source, read=answers.counts)]


def revenue(bench: Bench) -> list[Contender]:
    source = datasets.sales(bench, bench.scaled(500 * MB), ".csv")
    return [as_steps(bench, "groupby_csv", source, answers.pairs), as_dataset(bench, "revenue", source)]


def documents(bench: Bench) -> list[Contender]:
    source = datasets.web_pages(bench, bench.scaled(500 * MB))
    steps = as_steps(bench, "filter_documents", source, answers.documents)
    return [steps, as_dataset(bench, "documents", source, read=answers.documents)]


def sales(bench: Bench) -> list[Contender]:
    source = datasets.sales(bench, bench.scaled(500 * MB), ".jsonl")
    steps = as_steps(bench, "three_maps", source, answers.documents, ONE_STEP="written_out")
    return [steps, as_dataset(bench, "sales", source, read=answers.documents)]


def join(bench: Bench) -> list[Contender]:
    source = datasets.shop(bench, bench.scaled(2_000_000), bench.scaled(200_000))
    return [as_steps(bench, "join", source, answers.pairs), as_dataset(bench, "join", source)]


def hot_key(bench: Bench) -> list[Contender]:
    """Join 10 M events to 2 M users, who do not fit in a task."""
    events, users = bench.scaled(10_000_000), bench.scaled(2_000_000)

    def fill(folder: Path, rng: np.random.Generator) -> None:
        def write(name: str, header: bytes, *parts: datasets.Column | bytes) -> None:
            (folder / name).mkdir(parents=True)
            (folder / name / "0.csv").write_bytes(header + datasets.join(*parts))

        write("users", b"user,name\n", np.arange(users), b",name ", rng.integers(10**9, size=users), b"\n")
        even, cents = rng.integers(users + users // 10, size=events), rng.integers(10_000, size=events)
        write("even/events", b"user,cents\n", even, b",", cents, b"\n")
        hot = np.where(rng.random(events) < HOT_SHARE, users // 2, even)
        write("hot/events", b"user,cents\n", hot, b",", cents, b"\n")

    folder = datasets.cached(bench, f"hot-key-{events}", fill)
    return [as_dataset(bench, "left-join", folder / name, name, read=None) for name in ("even", "hot")]


def orders(bench: Bench) -> list[Contender]:
    source = datasets.records(bench, bench.scaled(20_000_000))
    return [
        as_dataset(bench, job, source, job, once=True, read=answers.counts) for job in ("sort", "shuffle")
    ]


def _within_budget(name: str) -> Target:
    return Target(f"{name}: largest process in MB", f"{name}.largest_mb", at_most=BUDGET_MB + PYTHON_MB)


_AS_QUICK = [Target("dataset time over MapReduce's", "dataset.seconds", "mapreduce.seconds", at_most=1.05)]
WORKLOADS = [
    Workload("dataset-words", "word count on 500 MB", words, _AS_QUICK),
    Workload("dataset-revenue", "group-by over 500 MB of CSV", revenue, _AS_QUICK),
    Workload("dataset-documents", "filter 500 MB of JSON Lines", documents, _AS_QUICK),
    Workload("dataset-sales", "map, filter and map 500 MB of JSON Lines", sales, _AS_QUICK),
    Workload("dataset-join", "2 M orders with 200 k customers", join, _AS_QUICK),
    Workload(
        "dataset-hot-key",
        "a left join of 10 M rows, with even keys and with 80 % on one",
        hot_key,
        [Target("hot time over even", "hot.seconds", "even.seconds", at_most=1.2), _within_budget("hot")],
    ),
    Workload(
        "dataset-orders",
        f'sort and shuffle 2 GB with memory="{BUDGET_MB}MB"',
        orders,
        [_within_budget("sort"), _within_budget("shuffle")],
    ),
]
