"""Revenue for each product, from JSON Lines."""

import json
from collections import defaultdict
from collections.abc import Iterable
from operator import add
from pathlib import Path
from typing import Any

from benchmarks.peers import BAG_BLOCK, pooling, read_lines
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


def subtotals(split: pooling.Split) -> dict[str, int]:
    from msgspec.json import Decoder  # We read JSON with it too.

    by_product: defaultdict[str, int] = defaultdict(int)
    for sale in map(Decoder().decode, pooling.lines(split)):
        by_product[sale["product"]] += sale["quantity"] * sale["cents"]
    return by_product


def pool(source: str, output: Path, cores: int) -> None:
    pooling.add_up(subtotals, source, output, cores)


def loop(source: str) -> Iterable[tuple[str, int]]:
    return totals(map(revenue, read_lines(source)))


def floor(source: str) -> float:
    sales = map(json.loads, read_lines(source))
    return user_seconds(sales, lambda sale: [(sale["product"], sale["quantity"] * sale["cents"])], sum)
