"""Revenue for each product, from CSV."""

import sys
from collections.abc import Sequence

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv


class Revenue(Mapper):
    def map(self, key: str, value: dict[str, str]) -> list[tuple[str, int]]:
        return [(value["product"], int(value["quantity"]) * int(value["cents"]))]


class Sum(Reducer):
    def reduce(self, key: str, values: Sequence[int]) -> int:
        return sum(values)


if __name__ == "__main__":
    config = MapReduce(sys.argv[1], Revenue(), Sum(), sys.argv[2], combiner=Sum(), reader=Csv())
    print(mapreduce(config).engine)
