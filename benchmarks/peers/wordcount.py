"""Word count in which every pair crosses the shuffle."""

from collections import Counter
from collections.abc import Iterable
from operator import itemgetter
from pathlib import Path
from typing import Any

from benchmarks.peers import BAG_BLOCK, pooling, read_lines
from benchmarks.peers.user_time import user_seconds


def ones(line: str) -> list[tuple[str, int]]:
    return [(word, 1) for word in line.split()]


def spark(context: Any, source: str) -> Any:
    return context.textFile(source).flatMap(ones).groupByKey().mapValues(sum)


def bag(source: str) -> Any:
    from dask.bag import read_text

    groups = read_text(f"{source}/*", blocksize=BAG_BLOCK).map(ones).flatten().groupby(itemgetter(0))
    return groups.starmap(lambda word, pairs: (word, sum(count for _, count in pairs)))


def count_words(split: pooling.Split) -> Counter[str]:
    counts: Counter[str] = Counter()
    for chunk in pooling.chunks(split):
        counts.update(chunk.split())
    return counts


def pool(source: str, output: Path, cores: int) -> None:
    """Count with a pool. It adds up first, since nobody would send every pair between processes by hand."""
    pooling.add_up(count_words, source, output, cores)


def loop(source: str) -> Iterable[tuple[str, int]]:
    return Counter(word for line in read_lines(source) for word in line.split()).items()


def floor(source: str) -> float:
    return user_seconds(read_lines(source), ones, sum)
