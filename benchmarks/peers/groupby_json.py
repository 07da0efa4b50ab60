"""Revenue for each product, from JSON Lines."""

import json
from collections.abc import Iterable
from operator import add
from typing import Any

from benchmarks.peers import BAG_BLOCK, read_lines
from benchmarks.peers.groupby_csv import bag_totals, totals
from benchmarks.peers.user_time import user_seconds


def revenue(line: str) -> tuple[str, int]:
    sale = json.loads(line)
    return sale["product"], sale["quantity"] * sale["cents"]


def spark(context: Any, source: str) -> Any:
    return context.textFile(source).map(revenue).reduceByKey(add)


def bag(source: str) -> Any:
    from dask.bag import read_text

    return bag_totals(read_text(f"{source}/*", blocksize=BAG_BLOCK).map(revenue))


def loop(source: str) -> Iterable[tuple[str, int]]:
    return totals(map(revenue, read_lines(source)))


def floor(source: str) -> float:
    sales = map(json.loads, read_lines(source))
    return user_seconds(sales, lambda sale: [(sale["product"], sale["quantity"] * sale["cents"])], sum)
