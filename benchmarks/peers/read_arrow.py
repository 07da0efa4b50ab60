"""A plain loop over pyarrow, which reads only the columns that it needs."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import pyarrow.dataset


def loop(source: str) -> Iterable[tuple[Any, int]]:
    totals = Counter[Any]()
    for batch in pyarrow.dataset.dataset(source, format="ipc").to_batches(["product", "quantity", "cents"]):
        for sale in batch.to_pylist():
            totals[sale["product"]] += sale["quantity"] * sale["cents"]
    return totals.items()
