"""Word count with our program's mapper, which adds up before the shuffle as Spark's manual advises."""

from operator import add
from typing import Any

from benchmarks.peers.wordcount_loops import ones


def spark(context: Any, source: str) -> Any:
    return context.textFile(source).flatMap(ones).reduceByKey(add)
