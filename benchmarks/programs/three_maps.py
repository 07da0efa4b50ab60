"""Prices, filters and trims each sale, in three steps. ONE_STEP names a function that does it in one."""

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


def calling_each(path: str, sale: Sale) -> Iterator[tuple[str, Sale]]:
    for product, with_total in priced(path, sale):
        for its_product, large_sale in large(product, with_total):
            yield from trimmed(its_product, large_sale)


def written_out(path: str, sale: Sale) -> Iterator[tuple[str, Sale]]:
    sale["total"] = sale["quantity"] * sale["cents"]
    if sale["total"] >= 1000:
        yield sale["product"].upper(), {"quantity": sale["quantity"], "total": sale["total"]}


if __name__ == "__main__":
    if name := os.environ.get("ONE_STEP"):
        mapper = {"calling_each": calling_each, "written_out": written_out}[name]
        last = MapReduce(sys.argv[1], mapper, reader=JsonLines())
    else:
        last = MapReduce(MapReduce(MapReduce(sys.argv[1], priced, reader=JsonLines()), large), trimmed)
    last.output_folder, last.writer = sys.argv[2], JsonLines()
    print(mapreduce(last).engine)
