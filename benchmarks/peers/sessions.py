"""For each user, the number of visits and the page that the first began on."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from multiprocessing import Pool
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.peers import BAG_BLOCK, pooling, read_lines
from benchmarks.peers.user_time import user_seconds

GAP_S = 1800
PARTITIONS = 64  # A small partition's groups stay near the processor's cache.


def event(line: str) -> tuple[str, tuple[int, str]]:
    user, second, page = line.split()
    return user, (int(second), page)


def visits(events: Iterable[tuple[int, str]]) -> tuple[int, str]:
    ordered = sorted(events)
    return 1 + sum(b[0] - a[0] > GAP_S for a, b in pairwise(ordered)), ordered[0][1]


def spark(context: Any, source: str) -> Any:
    return context.textFile(source).map(event).groupByKey().mapValues(visits)


def bag(source: str) -> Any:
    from dask.bag import read_text

    groups = read_text(f"{source}/*", blocksize=BAG_BLOCK).map(event).groupby(itemgetter(0))
    return groups.starmap(lambda user, pairs: (user, visits(value for _, value in pairs)))


def scatter(scratch: Path, number: int, split: pooling.Split) -> None:
    """Divide a split's lines among the partitions. They go as text, which is cheaper than pickled tuples."""
    buckets: list[list[str]] = [[] for _ in range(PARTITIONS)]
    for line in pooling.lines(split):
        buckets[hash(line.partition(" ")[0]) % PARTITIONS].append(line)
    for partition, bucket in enumerate(buckets):
        (scratch / f"{partition}-{number}").write_text("\n".join(bucket))


def gather(scratch: Path, output: Path, partition: int) -> None:
    by_user = defaultdict(list)
    for path in scratch.glob(f"{partition}-*"):
        for user, second, page in map(str.split, path.read_text().splitlines()):
            by_user[user].append((int(second), page))
    pooling.write_part(output, partition, zip(by_user, map(visits, by_user.values()), strict=True))


def pool(source: str, output: Path, cores: int) -> None:
    with TemporaryDirectory() as scratch, Pool(cores) as workers:
        workers.starmap(partial(scatter, Path(scratch)), enumerate(pooling.splits(source, cores)), 1)
        workers.map(partial(gather, Path(scratch), output), range(PARTITIONS), 1)


def loop(source: str) -> Iterable[tuple[str, tuple[int, str]]]:
    by_user = defaultdict(list)
    for user, value in map(event, read_lines(source)):
        by_user[user].append(value)
    return ((user, visits(events)) for user, events in by_user.items())


def floor(source: str) -> float:
    return user_seconds(read_lines(source), lambda line: [event(line)], visits)
