"""The answer for keys that never repeat, which needs no grouping."""

from collections.abc import Iterator

from benchmarks.peers import read_lines


def loop(source: str) -> Iterator[tuple[str, int]]:
    for key, payload in map(str.split, read_lines(source)):
        yield key, payload.count("a")
