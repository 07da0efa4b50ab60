"""What it costs to write a job as three small steps in place of one."""

import resource
from pathlib import Path

from xxhash import xxh3_64

from benchmarks import datasets
from benchmarks.contenders.ours import run_program
from benchmarks.workload import MB, Bench, Contender, Figures, Target, Workload


def _cpu_seconds() -> float:
    """Return the CPU time of all the processes that this one has started, and that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _digest(output: Path) -> str:
    """Return a digest of all the parts together, since where they are cut may differ."""
    digest = xxh3_64()
    for part in sorted(output.glob("part-*")):
        digest.update(part.read_bytes())
    return digest.hexdigest()


def three_maps(bench: Bench) -> list[Contender]:
    source = datasets.sales(bench, bench.scaled(200 * MB), ".jsonl")

    def contender(name: str, variables: dict[str, str]) -> Contender:
        def run(output: Path) -> Figures:
            before = _cpu_seconds()
            figures = run_program("three_maps", source, output, bench.environment() | variables)
            return figures | {"cpu_s": _cpu_seconds() - before}

        return Contender(name, run, read=_digest)

    return [
        contender("one", {"ONE_STEP": "calling_each"}),
        contender("fused", {}),
        contender("unfused", {"MAPREDUCE_FUSE": "0"}),
        contender("written-out", {"ONE_STEP": "written_out"}),
    ]


COST = Target("CPU time of three fused maps over one", "fused.cpu_s", "one.cpu_s", at_most=1.1)

WORKLOADS = [Workload("fusing", "three map steps over 200 MB of JSON Lines", three_maps, [COST])]
