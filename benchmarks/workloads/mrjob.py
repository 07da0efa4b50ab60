"""mrjob scripts, on our command and on mrjob's own local runner."""

import sys
from functools import partial
from pathlib import Path

from benchmarks import datasets
from benchmarks.contenders.cluster import MAPREDUCE
from benchmarks.contenders.ours import PROGRAMS
from benchmarks.processes import timed
from benchmarks.workload import CORES, MB, Bench, Contender, Figures, Workload, faster_than


def both(script: str, size_bytes: int, bench: Bench) -> list[Contender]:
    arguments = [PROGRAMS / f"{script}.py", datasets.text(bench, bench.scaled(size_bytes))]

    def ours(output: Path) -> Figures:
        return timed([*MAPREDUCE, "mrjob", *arguments], bench.environment(), stdout=output)

    def theirs(output: Path) -> Figures:
        options = ["-r", "local", "--num-cores", str(CORES), "--no-conf", "--python-bin", sys.executable]
        return timed([sys.executable, *arguments, *options], bench.environment(), stdout=output)

    return [Contender("embedded", ours), Contender("mrjob", theirs, peer=True)]


WORKLOADS = [
    Workload(
        "mrjob-wordcount",
        "an mrjob word count of 30 MB, with a combiner",
        partial(both, "mr_wordcount", 30 * MB),
        [faster_than("mrjob", 8)],
    ),
    Workload(
        "mrjob-steps",
        "an mrjob job of three steps on 10 MB, with pairs as keys and values",
        partial(both, "mr_followers", 10 * MB),
        [faster_than("mrjob", 8)],
    ),
]
