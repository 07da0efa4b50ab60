"""Revenue for each department, from CSV, with the same class as our program. Rows stay lists."""

import csv
import zlib
from collections import defaultdict
from pathlib import Path

from benchmarks.peers import pooling


class Catalogue:
    """Finds a product's department, and remembers it."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def department(self, product: str) -> str:
        if product not in self._known:
            self._known[product] = f"d{zlib.crc32(product.encode()) % 500}"
        return self._known[product]


def subtotals(split: pooling.Split) -> dict[str, int]:
    catalogue = Catalogue()
    by_department: defaultdict[str, int] = defaultdict(int)
    for order, _, _, product, quantity, cents, _ in csv.reader(pooling.lines(split)):
        if order != "order":
            by_department[catalogue.department(product)] += int(quantity) * int(cents)
    return by_department


def pool(source: str, output: Path, cores: int) -> None:
    pooling.add_up(subtotals, source, output, cores)
