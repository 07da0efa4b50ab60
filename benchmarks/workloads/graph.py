"""Graph jobs. `programs/pagerank.py` must compute what `peers/pagerank.py` does."""

import math
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import answers, datasets
from benchmarks.contenders.cluster import running_cluster
from benchmarks.contenders.ours import PROGRAMS, baseline, embedded
from benchmarks.contenders.peers import loop, pool, spark
from benchmarks.processes import timed
from benchmarks.workload import Bench, Contender, Failed, Figures, Target, Workload, aim, faster_than

EDGES_A_VERTEX = 10
RING_VERTICES = 40
SUPERSTEPS = 100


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
    """Return whether the ranks agree but for rounding, since the contenders add in different orders."""
    same_vertices = expected.keys() == found.keys()
    return same_vertices and all(math.isclose(found[name], rank) for name, rank in expected.items())


def pagerank(bench: Bench) -> list[Contender]:
    source = graph(bench, bench.scaled(100_000))
    contenders = [each(bench, "pagerank", source) for each in (embedded, spark, pool, loop)]
    return [replace(each, read=ranks) for each in (*contenders, *baseline(bench, "pagerank", source))]


def supersteps(bench: Bench) -> list[Contender]:
    source = bench.folder() / "ring.txt"
    source.write_text("".join(f"{n} {(n + 1) % RING_VERTICES}\n" for n in range(RING_VERTICES)))

    def run(engine: str, environment: dict[str, str], output: Path) -> Figures:
        printed = output.with_name("printed")
        command = [sys.executable, str(PROGRAMS / "supersteps.py"), str(source), str(output), str(SUPERSTEPS)]
        figures = timed(command, environment, stdout=printed)
        used, count, seconds = printed.read_text().split()
        if (used, int(count)) != (engine, SUPERSTEPS):
            raise Failed(f"expected {SUPERSTEPS} supersteps on {engine}, but {count} ran on {used}")
        # Loading and writing are counted too, so this errs on the high side.
        return figures | {"superstep_ms": 1000 * float(seconds) / SUPERSTEPS}

    def on_cluster(output: Path) -> Figures:
        with running_cluster(bench.environment()) as cluster:
            return run("cluster", cluster.environment, output)

    return [
        Contender("embedded", partial(run, "local", bench.environment())),
        Contender("cluster", on_cluster),
    ]


WORKLOADS = [
    Workload(
        "pagerank",
        "10 iterations on 100 k vertices and 1 M edges",
        pagerank,
        [faster_than("spark", 8), aim("spark", 12), aim("pool", 1)],
        close,
    ),
    Workload(
        "supersteps",
        f"{SUPERSTEPS} supersteps on {RING_VERTICES} vertices with no checkpoint, at any scale",
        supersteps,
        [
            Target(f"{engine}: a superstep in ms", f"{engine}.superstep_ms", at_most=30)
            for engine in ("embedded", "cluster")
        ],
    ),
]
