"""Keeps the English documents that are long enough."""

import sys
from collections.abc import Iterator
from typing import Any

from mapreduce import MapReduce, mapreduce
from mapreduce.formats import JsonLines

MIN_WORDS = 150


def long_english(path: str, document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    if document["language"] == "en" and len(document["text"].split()) >= MIN_WORDS:
        yield path, document


if __name__ == "__main__":
    source, output = sys.argv[1:]
    config = MapReduce(
        source, long_english, output_folder=output, reader=JsonLines(), writer=JsonLines(key=None)
    )
    print(mapreduce(config).engine)
