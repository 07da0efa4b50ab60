"""Revenue for each department, from CSV or Parquet. The mapper changes an object, so it is not compiled."""

import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, Parquet


class Catalogue:
    """Finds a product's department, and remembers it."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def department(self, product: str) -> str:
        if product not in self._known:
            self._known[product] = f"d{zlib.crc32(product.encode()) % 500}"
        return self._known[product]


class Revenue(Mapper):
    def __init__(self) -> None:
        self.catalogue = Catalogue()

    def map(self, key: str, value: dict[str, Any]) -> list[tuple[str, int]]:
        return [(self.catalogue.department(value["product"]), int(value["quantity"]) * int(value["cents"]))]


class Sum(Reducer):
    def reduce(self, key: str, values: Sequence[int]) -> int:
        return sum(values)


if __name__ == "__main__":
    source, output = sys.argv[1:]
    reader = Parquet() if next(Path(source).iterdir()).suffix == ".parquet" else Csv()
    print(mapreduce(MapReduce(source, Revenue(), Sum(), output, combiner=Sum(), reader=reader)).engine)
