"""Ten updates of PageRank from ranks of 1/n, on a graph in which every vertex has edges in and out."""

from collections.abc import Iterable
from operator import add
from typing import Any

from benchmarks.peers import read_lines

ITERATIONS = 10
DAMPING = 0.85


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
