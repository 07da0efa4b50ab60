"""Each order with its customer's name."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv


class Orders(Mapper):
    def map(self, key: str, value: dict[str, str]) -> list[tuple[str, tuple[str, int]]]:
        return [(value["customer"], ("order", int(value["cents"])))]


class Customers(Mapper):
    def map(self, key: str, value: dict[str, str]) -> list[tuple[str, tuple[str, str]]]:
        return [(value["customer"], ("customer", value["name"]))]


class Match(Reducer):
    def reduce(self, key: str, values: Sequence[tuple[str, Any]]) -> Iterator[tuple[str, tuple[int, str]]]:
        for name in [value for side, value in values if side == "customer"]:
            for side, value in values:
                if side == "order":
                    yield key, (value, name)


if __name__ == "__main__":
    source, output = sys.argv[1:]
    inputs = {f"{source}/orders": Orders(), f"{source}/customers": Customers()}
    print(mapreduce(MapReduce(inputs, reducer=Match(), output_folder=output, reader=Csv())).engine)
