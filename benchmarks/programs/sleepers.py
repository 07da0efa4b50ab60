"""Takes SECONDS over each line, asleep or busy, and notes in LOG when and where each task began."""

import os
import sys
import time
from collections.abc import Iterator, Sequence

from mapreduce import mapreduce
from mapreduce.config import Mapper, MapReduce


class Slow(Mapper):
    def __init__(self, log: str, seconds: float, busy: bool) -> None:
        self.log, self.seconds, self.busy = log, seconds, busy

    def setup(self) -> None:
        with open(self.log, "a") as log:
            log.write(f"{time.time()} {os.getppid()}\n")

    def map(self, key: int, value: str) -> Iterator[tuple[str, int]]:
        seconds = self.seconds * float(os.environ.get("SLOWNESS", 1))  # the worker's environment
        if self.busy:
            until = time.monotonic() + seconds
            while time.monotonic() < until:
                pass
        else:
            time.sleep(seconds)
        yield value, 1


def total(key: str, values: Sequence[int]) -> int:
    return sum(values)


if __name__ == "__main__":
    source, output, log, seconds, manner, *split_size = sys.argv[1:]
    mapper = Slow(log, float(seconds), manner == "busy")
    result = mapreduce(MapReduce(source, mapper, total, output, split_size=next(map(int, split_size), None)))
    if result.engine != "cluster":
        sys.exit(f"The job ran on the {result.engine} engine, not on the cluster.")
