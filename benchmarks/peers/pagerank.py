"""Ten updates of PageRank from ranks of 1/n, on a graph in which every vertex has edges in and out."""

from collections.abc import Iterable, Sequence
from multiprocessing import Pool
from operator import add
from pathlib import Path
from typing import Any

from benchmarks.peers import pooling, read_lines

ITERATIONS = 10
DAMPING = 0.85

_links: list[list[int]] = []  # A pool's workers inherit them.


def vertex(line: str) -> tuple[str, list[str]]:
    name, *neighbours = line.split()
    return name, neighbours


def shares(neighbours_and_rank: tuple[list[str], float]) -> list[tuple[str, float]]:
    neighbours, rank = neighbours_and_rank
    share = rank / len(neighbours)
    return [(neighbour, share) for neighbour in neighbours]


def spark(context: Any, source: str) -> Any:
    # With one partitioning throughout, the join does not shuffle the edges again.
    partitions = context.defaultParallelism
    links = context.textFile(source).map(vertex).partitionBy(partitions).cache()
    count = links.count()
    ranks = links.mapValues(lambda _: 1 / count)
    for _ in range(ITERATIONS):
        received = links.join(ranks, partitions).values().flatMap(shares).reduceByKey(add, partitions)
        ranks = received.mapValues(lambda total: (1 - DAMPING) / count + DAMPING * total)
    return ranks


def spread(ranks: Sequence[float], first: int) -> Sequence[float]:
    """What every vertex receives from a run of them, which begins at `first` and has these ranks."""
    received = [0.0] * len(_links)
    for rank, neighbours in zip(ranks, _links[first : first + len(ranks)], strict=True):
        share = rank / len(neighbours)
        for neighbour in neighbours:
            received[neighbour] += share
    return received


def pool(source: str, output: Path, cores: int) -> None:
    rows = [line.split(maxsplit=1) for line in read_lines(source)]
    numbers = {name: number for number, (name, _) in enumerate(rows)}
    _links.extend([numbers[name] for name in neighbours.split()] for _, neighbours in rows)
    count, step = len(rows), len(rows) // cores + 1
    ranks, base = [1 / count] * count, (1 - DAMPING) / count
    with Pool(cores) as workers:
        for _ in range(ITERATIONS):
            received = workers.starmap(spread, [(ranks[at : at + step], at) for at in range(0, count, step)])
            ranks = [base + DAMPING * total for total in map(sum, zip(*received, strict=True))]
    pooling.write_part(output, 0, zip(numbers, ranks, strict=True))


def loop(source: str) -> Iterable[tuple[str, float]]:
    links = dict(map(vertex, read_lines(source)))
    ranks = dict.fromkeys(links, 1 / len(links))
    for _ in range(ITERATIONS):
        received = dict.fromkeys(links, 0.0)
        for name, neighbours in links.items():
            share = ranks[name] / len(neighbours)
            for neighbour in neighbours:
                received[neighbour] += share
        ranks = {name: (1 - DAMPING) / len(links) + DAMPING * total for name, total in received.items()}
    return ranks.items()
