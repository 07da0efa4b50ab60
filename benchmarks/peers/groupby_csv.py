"""Revenue for each product, from CSV. Rows stay lists, which is quicker than the dicts that we make."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import add, itemgetter
from pathlib import Path
from typing import Any

from benchmarks.peers import BAG_BLOCK, pooling, read_lines
from benchmarks.peers.user_time import user_seconds


def revenues(lines: Iterable[str]) -> Iterator[tuple[str, int]]:
    return ((row[3], int(row[4]) * int(row[5])) for row in csv.reader(lines) if row[0] != "order")


def totals(pairs: Iterable[tuple[str, int]]) -> Iterable[tuple[str, int]]:
    by_product: Counter[str] = Counter()
    for product, cents in pairs:
        by_product[product] += cents
    return by_product.items()


def bag_totals(pairs: Any) -> Any:
    return pairs.foldby(itemgetter(0), lambda total, pair: total + pair[1], 0, add, 0)


def spark(context: Any, source: str) -> Any:
    return context.textFile(source).mapPartitions(revenues).reduceByKey(add)


def bag(source: str) -> Any:
    from dask.bag import read_text

    return bag_totals(read_text(f"{source}/*", blocksize=BAG_BLOCK).map_partitions(revenues))


def subtotals(split: pooling.Split) -> dict[str, int]:
    by_product: defaultdict[str, int] = defaultdict(int)
    for order, _, _, product, quantity, cents, _ in csv.reader(pooling.lines(split)):
        if order != "order":
            by_product[product] += int(quantity) * int(cents)
    return by_product


def pool(source: str, output: Path, cores: int) -> None:
    pooling.add_up(subtotals, source, output, cores)


def loop(source: str) -> Iterable[tuple[str, int]]:
    return totals(revenues(read_lines(source)))


def floor(source: str) -> float:
    rows = (row for row in csv.reader(read_lines(source)) if row[0] != "order")
    return user_seconds(rows, lambda row: [(row[3], int(row[4]) * int(row[5]))], sum)
