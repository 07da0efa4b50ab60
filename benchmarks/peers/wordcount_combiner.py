"""Word count that adds up before the shuffle."""

from operator import add
from typing import Any

from benchmarks.peers import BAG_BLOCK
from benchmarks.peers.wordcount import floor, loop, ones, pool

__all__ = ["bag", "floor", "loop", "pool", "spark"]


def spark(context: Any, source: str) -> Any:
    return context.textFile(source).flatMap(ones).reduceByKey(add)


def bag(source: str) -> Any:
    from dask.bag import read_text

    return read_text(f"{source}/*", blocksize=BAG_BLOCK).map(str.split).flatten().frequencies()
