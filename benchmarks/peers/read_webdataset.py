"""A plain loop over the `webdataset` package."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from webdataset import WebDataset


def loop(source: str) -> Iterable[tuple[Any, int]]:
    totals = Counter[Any]()
    for sample in WebDataset([str(path) for path in Path(source).iterdir()], shardshuffle=False):
        totals[int(sample["cls"])] += len(sample["jpg"])
    return totals.items()
