"""The answer for a job with one key, which needs no grouping."""

from collections.abc import Iterator

from benchmarks.peers import read_lines


def loop(source: str) -> Iterator[tuple[str, int]]:
    yield "all", sum(line.count("a") for line in read_lines(source))
