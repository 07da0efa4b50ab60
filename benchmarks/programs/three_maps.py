"""Prices, filters and trims each sale, in three steps. With ONE_STEP set, one function does the same."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from mapreduce import MapReduce, mapreduce
from mapreduce.formats import JsonLines

Sale = dict[str, Any]


def priced(path: str, sale: Sale) -> Iterator[tuple[str, Sale]]:
    sale["total"] = sale["quantity"] * sale["cents"]
    yield sale["product"], sale


def large(product: str, sale: Sale) -> Iterator[tuple[str, Sale]]:
    if sale["total"] >= 1000:
        yield product, sale


def trimmed(product: str, sale: Sale) -> Iterator[tuple[str, Sale]]:
    yield product.upper(), {"quantity": sale["quantity"], "total": sale["total"]}


def all_three(path: str, sale: Sale) -> Iterator[tuple[str, Sale]]:
    sale["total"] = sale["quantity"] * sale["cents"]
    if sale["total"] >= 1000:
        yield sale["product"].upper(), {"quantity": sale["quantity"], "total": sale["total"]}


if __name__ == "__main__":
    if os.environ.get("ONE_STEP"):
        last = MapReduce(sys.argv[1], all_three, reader=JsonLines())
    else:
        last = MapReduce(MapReduce(MapReduce(sys.argv[1], priced, reader=JsonLines()), large), trimmed)
    last.output_folder, last.writer = sys.argv[2], JsonLines()
    print(mapreduce(last).engine)
