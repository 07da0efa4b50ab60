"""Revenue for each product, from JSON Lines."""

import sys
from collections.abc import Sequence
from typing import Any

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer
from mapreduce.formats import JsonLines


class Revenue(Mapper):
    def map(self, key: str, value: dict[str, Any]) -> list[tuple[str, int]]:
        return [(value["product"], value["quantity"] * value["cents"])]


class Sum(Reducer):
    def reduce(self, key: str, values: Sequence[int]) -> int:
        return sum(values)


if __name__ == "__main__":
    config = MapReduce(sys.argv[1], Revenue(), Sum(), sys.argv[2], combiner=Sum(), reader=JsonLines())
    print(mapreduce(config).engine)
