"""A plain loop over FastWARC."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fastwarc.warc import ArchiveIterator, WarcRecordType


def loop(source: str) -> Iterable[tuple[Any, int]]:
    totals = Counter[Any]()
    for path in Path(source).iterdir():
        for record in ArchiveIterator(path.open("rb"), WarcRecordType.response, auto_decode="all"):
            totals[record.headers["WARC-Target-URI"].split("/")[2]] += len(record.reader.read())
    return totals.items()
