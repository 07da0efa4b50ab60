"""Sets a job beside itself on a larger input."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from benchmarks.workload import Contender, Target

# The allowance is for sampling noise and for the index of ten times as many blocks.
FLAT_MEMORY = Target(
    "largest process, 10x over 1x", "embedded@10x.largest_mb", "embedded.largest_mb", at_most=1.25
)


def tenfold(contenders: Callable[[int], Sequence[Contender]]) -> list[Contender]:
    """Return `contenders(1)`, then `contenders(10)` as "NAME@10x", which run once."""
    larger = [replace(each, name=f"{each.name}@10x", case="10x", once=True) for each in contenders(10)]
    return [*contenders(1), *larger]


def time_growth(at_most: float) -> Target:
    return Target("time, 10x over 1x", "embedded@10x.seconds", "embedded.seconds", at_most=at_most)
