"""From a web server's access log: each visitor's sessions, which end after 30 idle minutes."""

import re
import sys
from datetime import UTC, datetime, timedelta

from mapreduce import MapReduce, mapreduce
from mapreduce.formats import JsonLines

REQUEST = re.compile(r"(\S+) \S+ .*? \[(.+?)\] ")  # the Common Log Format, and the Combined one
IDLE = timedelta(minutes=30)


def visit(_, line):
    if line.strip():
        if not (match := REQUEST.match(line)):
            raise ValueError("this is not a line of an access log")
        yield match[1], datetime.strptime(match[2], "%d/%b/%Y:%H:%M:%S %z").astimezone(UTC)


def sessions(visitor, times):
    """Cut a visitor's requests into sessions. `sort_values` has put the times in order."""
    start, end, requests = times[0], times[0], 0
    for time in times:
        if time - end > IDLE:
            yield visitor, {"start": start, "end": end, "requests": requests}
            start, requests = time, 0
        end, requests = time, requests + 1
    yield visitor, {"start": start, "end": end, "requests": requests}


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python sessions.py INPUT OUTPUT")
    writer = JsonLines(key="visitor")
    mapreduce(MapReduce(sys.argv[1], visit, sessions, sys.argv[2], sort_values=True, writer=writer))
