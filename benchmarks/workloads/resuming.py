"""What it costs a job that succeeds to keep its finished tasks meanwhile."""

from functools import partial
from pathlib import Path

from benchmarks import answers, datasets
from benchmarks.contenders.ours import embedded, run_program
from benchmarks.workload import MB, Bench, Contender, Figures, Target, Workload


def keeping(size_bytes: int, bench: Bench) -> list[Contender]:
    source = datasets.text(bench, bench.scaled(size_bytes))

    def keeping_nothing(output: Path) -> Figures:
        return run_program("wordcount", source, output, bench.environment() | {"MAPREDUCE_CACHE_SIZE": "0"})

    return [
        embedded(bench, "wordcount", source),
        Contender("unkept", keeping_nothing, read=answers.escaped_pairs),
    ]


COST = Target("time over that with nothing kept", "embedded.seconds", "unkept.seconds", at_most=1.02)

WORKLOADS = [
    Workload("keeping", "word count of 100 MB, kept for a resume or not", partial(keeping, 100 * MB), [COST]),
    Workload("keeping-small", "the same, of 1 MB", partial(keeping, MB), [COST]),
]
