"""A Hadoop Streaming job beside the pipeline that its author would test it with."""

import shlex
import sys
from pathlib import Path

from benchmarks import datasets
from benchmarks.contenders.cluster import MAPREDUCE
from benchmarks.contenders.ours import PROGRAMS
from benchmarks.processes import timed
from benchmarks.workload import CORES, MB, Bench, Contender, Figures, Workload, faster_than

MAPPER, REDUCER = (
    shlex.join([sys.executable, str(PROGRAMS / f"streaming_{role}.py")]) for role in ("mapper", "reducer")
)


def word_count(bench: Bench) -> list[Contender]:
    source = datasets.text(bench, bench.scaled(100 * MB))

    def environment() -> dict[str, str]:
        """Return the settings for the quickest run: `sort` works on bytes, and scripts buffer."""
        return bench.environment() | {"LC_ALL": "C", "PYTHONUNBUFFERED": ""}

    def ours(output: Path, *options: str) -> Figures:
        job: list[str | Path] = ["-input", source, "-output", output, "-mapper", MAPPER, "-reducer", REDUCER]
        return timed([*MAPREDUCE, "streaming", *job, *options], environment())

    def plain(output: Path) -> Figures:
        pipeline = f"cat ./* | {MAPPER} | sort | {REDUCER}"
        return timed(["bash", "-o", "pipefail", "-c", pipeline], environment(), stdout=output, cwd=source)

    return [
        Contender("embedded", ours),
        Contender("reducer-per-core", lambda output: ours(output, "-numReduceTasks", str(CORES))),
        Contender("shell", plain, peer=True),
    ]


WORKLOADS = [
    Workload(
        "streaming",
        "word count of 100 MB with a Python mapper and reducer, as a Hadoop Streaming job",
        word_count,
        [faster_than("shell", 1.3)],
    )
]
