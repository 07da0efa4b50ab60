"""Joins logs of `time user page milliseconds` with a Parquet table of users, in folders such as country=NZ.

OUTPUT/sessions gets Parquet by day, and OUTPUT/countries a row for each country. It needs pyarrow.
"""

import sys
from datetime import datetime, timedelta

from mapreduce import Mapper, MapReduce, mapreduce
from mapreduce.formats import JsonLines, Parquet
from mapreduce.reducers import Aggregate, Distinct, Quantiles, Sum, Top

IDLE = timedelta(minutes=30)


def request(_, line):
    time, user, page, ms = line.split()
    yield user, (datetime.fromisoformat(time), page, int(ms))


def visitor(user, values):
    """Join a user's requests to their country, which comes first since values are in the inputs' order."""
    country = values[0] if isinstance(values[0], str) else "unknown"
    if requests := sorted(value for value in values if isinstance(value, tuple)):
        yield (user, country), requests


def sessions(key, requests):
    times = [time for time, _, _ in requests]
    starts = [n for n, time in enumerate(times) if n == 0 or time - times[n - 1] > IDLE]
    for start, end in zip(starts, [*starts[1:], len(times)], strict=True):
        yield key, {"day": times[start].date(), "start": times[start], "requests": end - start}


class WithTopPages(Mapper):
    def map(self, country, figures):
        yield country, figures | {"top_pages": [page for _, page in self.context.side("top")[country]]}


def analytics(logs, users, output):
    inputs = {users: lambda _, row: [(row["user"], row["country"])], logs: request}
    visitors = MapReduce(inputs, reducer=visitor, reader={users: Parquet()})
    views = MapReduce(visitors, lambda key, seen: [((key[1], page), 1) for _, page, _ in seen], Sum())
    top = MapReduce(views, lambda key, n: [(key[0], (n, key[1]))], Top(3))
    summary = Aggregate(users=Distinct(0), ms_50_99=Quantiles(0.5, 0.99, field=1))
    figures = MapReduce(visitors, lambda key, seen: [(key[1], (key[0], ms)) for _, _, ms in seen], summary)
    by_day, by_country = Parquet(key=("user", "country"), partition_by=["day"]), JsonLines(key="country")
    return [
        MapReduce(visitors, sessions, None, f"{output}/sessions", writer=by_day),
        MapReduce(figures, WithTopPages(), None, f"{output}/countries", side={"top": top}, writer=by_country),
    ]


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: python web_analytics.py LOGS USERS OUTPUT")
    mapreduce(analytics(*sys.argv[1:]))
