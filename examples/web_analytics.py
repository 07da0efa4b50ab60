"""Joins logs of `time user page milliseconds` with a Parquet table of users, in folders such as country=NZ.

OUTPUT/sessions gets Parquet by day, and OUTPUT/countries a row for each country. It needs pyarrow.
"""

import sys
from datetime import datetime, timedelta

import mapreduce as mr
from mapreduce.reducers import Count, Distinct, Quantiles, Top


def request(line):
    time, user, page, ms = line.split()
    return {"user": user, "time": datetime.fromisoformat(time), "page": page, "ms": int(ms)}


def sessions(key, requests):
    (user, country), times = key, sorted(each["time"] for each in requests)
    starts = [n for n, time in enumerate(times) if n == 0 or time - times[n - 1] > timedelta(minutes=30)]
    for start, end in zip(starts, [*starts[1:], len(times)], strict=True):
        first = times[start]
        yield {"user": user, "country": country, "day": first.date(), "start": first, "requests": end - start}


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: python web_analytics.py LOGS USERS OUTPUT")
    logs, users, output = sys.argv[1:]
    joined = mr.read_text(logs).map(request).join(mr.read_parquet(users), on="user", how="left")
    requests = joined.map(lambda each: each | {"country": each["country"] or "unknown"})
    visits = requests.select("user", "country", "time").group_by(("user", "country")).map_groups(sessions)
    views = requests.group_by(("country", "page")).aggregate(n=Count())
    top = views.group_by("country").aggregate(top=Top(3, by=lambda view: (view["n"], view["page"])))
    pages = top.map(lambda row: {"country": row["country"], "top_pages": [v["page"] for v in row["top"]]})
    times = Quantiles(0.5, 0.99, field="ms")
    figures = requests.group_by("country").aggregate(users=Distinct("user"), ms_50_99=times)
    by_day = visits.write_parquet(f"{output}/sessions", partition_by="day", run=False)
    mr.mapreduce([by_day, figures.join(pages, on="country").write_jsonl(f"{output}/countries", run=False)])
