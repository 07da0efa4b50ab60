"""Counts the matches of a pattern in lower-cased text."""

import re
from collections import Counter
from pathlib import Path

from benchmarks.peers import pooling

WORD = re.compile(r"\w+")


def count_words(split: pooling.Split) -> Counter[str]:
    counts: Counter[str] = Counter()
    for chunk in pooling.chunks(split):
        counts.update(WORD.findall(chunk.lower()))
    return counts


def pool(source: str, output: Path, cores: int) -> None:
    pooling.add_up(count_words, source, output, cores)
