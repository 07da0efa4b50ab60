"""A plain loop over `deltalake`, which reads only the columns that it needs."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from deltalake import DeltaTable


def loop(source: str) -> Iterable[tuple[Any, int]]:
    totals = Counter[Any]()
    for batch in DeltaTable(source).to_pyarrow_dataset().to_batches(["product", "quantity", "cents"]):
        for sale in batch.to_pylist():
            totals[sale["product"]] += sale["quantity"] * sale["cents"]
    return totals.items()
