"""For each user, the number of visits and the page that the first began on."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from operator import itemgetter
from typing import Any

from benchmarks.peers import BAG_BLOCK, read_lines
from benchmarks.peers.user_time import user_seconds

GAP_S = 1800


def event(line: str) -> tuple[str, tuple[int, str]]:
    user, second, page = line.split()
    return user, (int(second), page)


def visits(events: Iterable[tuple[int, str]]) -> tuple[int, str]:
    ordered = sorted(events)
    return 1 + sum(b[0] - a[0] > GAP_S for a, b in pairwise(ordered)), ordered[0][1]


def spark(context: Any, source: str) -> Any:
    return context.textFile(source).map(event).groupByKey().mapValues(visits)


def bag(source: str) -> Any:
    from dask.bag import read_text

    groups = read_text(f"{source}/*", blocksize=BAG_BLOCK).map(event).groupby(itemgetter(0))
    return groups.starmap(lambda user, pairs: (user, visits(value for _, value in pairs)))


def loop(source: str) -> Iterable[tuple[str, tuple[int, str]]]:
    by_user = defaultdict(list)
    for user, value in map(event, read_lines(source)):
        by_user[user].append(value)
    return ((user, visits(events)) for user, events in by_user.items())


def floor(source: str) -> float:
    return user_seconds(read_lines(source), lambda line: [event(line)], visits)
