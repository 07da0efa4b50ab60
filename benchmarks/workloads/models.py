"""Running a model over many small files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import answers, datasets
from benchmarks.contenders.ours import run_program
from benchmarks.contenders.peers import pool
from benchmarks.workload import CHECKOUT, CORES, Bench, Contender, Figures, Target, Workload

FILES = 300
LINES_A_FILE = 5

Vectors = dict[str, list[float]]


def vectors(output: Path) -> Vectors:
    return {row["place"]: row["vector"] for row in map(json.loads, answers.lines(output))}


def are_close(ours: Vectors, theirs: Vectors) -> bool:
    """Return whether the vectors agree but for their last digits, which depend on a batch's padding."""
    return ours.keys() == theirs.keys() and all(np.allclose(ours[k], theirs[k], atol=1e-4) for k in ours)


def documents(bench: Bench, count: int) -> Path:
    """Return a folder of small files of English words. Made-up ones would take several tokens each."""
    words = [word for path in sorted((CHECKOUT / "input").iterdir()) for word in path.read_text().split()]

    def fill(folder: Path, rng: np.random.Generator) -> None:
        for number in range(count):
            lines = (" ".join(rng.choice(words, rng.integers(6, 13))) for _ in range(LINES_A_FILE))
            (folder / f"{number:05}.txt").write_text("".join(f"{line}\n" for line in lines))

    return datasets.cached(bench, f"documents-{count}", fill)


def embed(bench: Bench) -> list[Contender]:
    source = documents(bench, bench.scaled(FILES))

    def run(output: Path) -> Figures:
        figures = run_program("embed", source, output, bench.environment())
        return figures | {"loads_per_slot": int(output.with_name("loads").read_text()) / CORES}

    return [Contender("embedded", run, read=vectors), replace(pool(bench, "embed", source), read=vectors)]


TARGETS = [
    Target("embedded time over the pool's", "embedded.seconds", "pool.seconds", at_most=1.1),
    Target("model loads for each slot", "embedded.loads_per_slot", at_most=1),
]
WORKLOADS = [Workload("embed", "all-MiniLM-L6-v2 on 300 small files", embed, TARGETS, are_close)]
