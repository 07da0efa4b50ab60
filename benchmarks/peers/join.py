"""Each order with its customer's name. Spark shuffles both sides, as we do; the others use a table."""

import csv
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from multiprocessing import Pool
from pathlib import Path
from typing import Any

from benchmarks.peers import BAG_BLOCK, pooling, read_lines
from benchmarks.peers.user_time import user_seconds

_names: dict[str, str] = {}  # A pool's workers inherit it.


def orders(lines: Iterable[str]) -> Iterator[tuple[str, int]]:
    return ((row[1], int(row[2])) for row in csv.reader(lines) if row[0] != "order")


def customers(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    return ((row[0], row[1]) for row in csv.reader(lines) if row[0] != "customer")


def customer_names(source: str) -> dict[str, str]:
    return dict(customers(read_lines(f"{source}/customers")))


def spark(context: Any, source: str) -> Any:
    left = context.textFile(f"{source}/orders").mapPartitions(orders)
    return left.join(context.textFile(f"{source}/customers").mapPartitions(customers))


def bag(source: str) -> Any:
    from dask import delayed
    from dask.bag import read_text

    def look_up(lines: Iterable[str], names: dict[str, str]) -> list[tuple[str, tuple[int, str]]]:
        return [(key, (cents, names[key])) for key, cents in orders(lines)]

    table = delayed(customer_names)(source)
    return read_text(f"{source}/orders/*", blocksize=BAG_BLOCK).map_partitions(look_up, table)


def write_joined(output: Path, number: int, split: pooling.Split) -> None:
    joined = ((key, f"{cents}, {_names[key]}") for key, cents in orders(pooling.lines(split)))
    pooling.write_part(output, number, joined)


def pool(source: str, output: Path, cores: int) -> None:
    _names.update(customer_names(source))
    with Pool(cores) as workers:
        workers.starmap(
            partial(write_joined, output), enumerate(pooling.splits(f"{source}/orders", cores)), 1
        )


def loop(source: str) -> Iterable[tuple[str, tuple[int, str]]]:
    names = customer_names(source)
    return ((key, (cents, names[key])) for key, cents in orders(read_lines(f"{source}/orders")))


def floor(source: str) -> float:
    def tag(row: list[str]) -> list[tuple[str, tuple[str, int | str]]]:
        return [(row[1], ("order", int(row[2])))] if len(row) == 3 else [(row[0], ("customer", row[1]))]

    def match(values: list[tuple[str, Any]]) -> list[tuple[int, str]]:
        names = [value for side, value in values if side == "customer"]
        return [(value, name) for name in names for side, value in values if side == "order"]

    rows = csv.reader(chain(read_lines(f"{source}/orders"), read_lines(f"{source}/customers")))
    return user_seconds((row for row in rows if row[0] not in ("order", "customer")), tag, match)
