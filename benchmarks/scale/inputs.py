"""Larger inputs, and the same input in many more files."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from benchmarks import datasets
from benchmarks.contenders.growth import FLAT_MEMORY, tenfold, time_growth
from benchmarks.contenders.ours import embedded
from benchmarks.contenders.peers import loop
from benchmarks.workload import MB, Bench, Contender, Target, Workload


def growing(job: str, dataset: Callable[[Bench, int], Path], size: int, bench: Bench) -> list[Contender]:
    def at(times: int) -> list[Contender]:
        source = dataset(bench, times * bench.scaled(size))
        return [embedded(bench, job, source), loop(bench, job, source)]

    return tenfold(at)


def many_files(bench: Bench) -> list[Contender]:
    many = datasets.text(bench, bench.scaled(100 * MB), files=bench.scaled(20_000))

    def concatenate(folder: Path, _: object) -> None:
        paths = sorted(many.iterdir())
        for index, path in enumerate(paths):
            with (folder / f"{index * datasets.FILES // len(paths):05}.txt").open("ab") as file:
                file.write(path.read_bytes())

    few = datasets.cached(bench, f"joined-{many.name}", concatenate)
    return [
        embedded(bench, "wordcount", few),
        replace(embedded(bench, "wordcount", many), name="embedded@many"),
        loop(bench, "wordcount", few),
    ]


LINEAR = [time_growth(11.5), FLAT_MEMORY]

WORKLOADS = [
    Workload(
        "wordcount-10x",
        "100 MB and 1 GB of text",
        lambda bench: growing("wordcount", datasets.text, 100 * MB, bench),
        LINEAR,
    ),
    Workload(
        "combiner-10x",
        "100 MB and 1 GB of text, with a combiner",
        lambda bench: growing("wordcount_combiner", datasets.text, 100 * MB, bench),
        LINEAR,
    ),
    Workload(
        "sessions-10x",
        "3 M and 30 M events",
        lambda bench: growing("sessions", datasets.events, 3_000_000, bench),
        LINEAR,
    ),
    Workload(
        "many-files",
        "word count of the same 100 MB in 4 files and in 20,000",
        many_files,
        [Target("time, many files over few", "embedded@many.seconds", "embedded.seconds", at_most=2)],
    ),
]
