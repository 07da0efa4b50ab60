"""PageRank. Our side is `programs/pagerank.py`, which must compute what `peers/pagerank.py` does."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import answers, datasets
from benchmarks.contenders.ours import embedded
from benchmarks.contenders.peers import loop, spark
from benchmarks.workload import Bench, Contender, Workload, faster_than

EDGES_A_VERTEX = 10


def graph(bench: Bench, vertices: int) -> Path:
    """Lines of `id neighbour ...`. A ring gives every vertex an edge in; the rest favour low ids."""

    def fill(folder: Path, rng: np.random.Generator) -> None:
        for number, ids in enumerate(np.array_split(np.arange(vertices), min(datasets.FILES, vertices))):
            others = (vertices * rng.random((EDGES_A_VERTEX - 1, len(ids))) ** 2).astype(int)
            neighbours = [part for column in ((ids + 1) % vertices, *others) for part in (b" ", column)]
            (folder / f"{number:05}.txt").write_bytes(datasets.join(ids, *neighbours, b"\n"))

    return datasets.cached(bench, f"graph-{vertices}", fill)


def ranks(output: Path) -> dict[bytes, float]:
    return {name: float(rank) for name, rank in map(bytes.split, answers.lines(output))}


def close(expected: dict[bytes, float], found: dict[bytes, float]) -> bool:
    """Sums of floats depend on their order, which differs among the contenders."""
    same_vertices = expected.keys() == found.keys()
    return same_vertices and all(math.isclose(found[name], rank) for name, rank in expected.items())


def pagerank(bench: Bench) -> list[Contender]:
    source = graph(bench, bench.scaled(100_000))
    return [replace(each(bench, "pagerank", source), read=ranks) for each in (embedded, spark, loop)]


WORKLOADS = [
    Workload(
        "pagerank",
        "10 iterations on 100 k vertices and 1 M edges",
        pagerank,
        [faster_than("spark", 2)],
        close,
    )
]
