"""Jobs on the web server's log and the application's log."""

import re
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qs, urlparse

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines, Lines
from mapreduce.reducers import Sum

ACCESS_LINE = re.compile(
    r"(?P<ip>\S+) \S+ (?P<user>\S+) \[(?P<time>[^\]]+)\] "
    r'"(?P<method>[A-Z]+) (?P<url>\S+) [^"]*" (?P<status>\d{3}) (?P<size>\d+|-) '
    r'"(?P<referrer>[^"]*)" "(?P<agent>[^"]*)" (?P<seconds>\d+\.\d+)$'
)
BOT_MARKERS = ("bot", "spider", "curl", "python-requests")
SESSION_TIMEOUT = timedelta(minutes=30)


def percentile(ordered: list[float], percent: int) -> float:
    index = min(len(ordered) - 1, int(len(ordered) * percent / 100))
    return ordered[index]


class EndpointMapper(Mapper):
    def map(self, key, line):
        match = ACCESS_LINE.match(line)
        if not match:
            self.context.count("unparsed")
            return
        path = match.group("url").split("?")[0]
        if path.startswith("/static/"):
            return
        route = re.sub(r"/\d+", "/:id", path)
        millis = float(match.group("seconds")) * 1000
        yield f"{match.group('method')} {route}", (millis, int(match.group("status")))


class EndpointReducer(Reducer):
    def reduce(self, endpoint, requests):
        latencies = sorted(millis for millis, _ in requests)
        errors = sum(1 for _, status in requests if status >= 500)
        return {
            "requests": len(requests),
            "error_rate": round(errors / len(requests), 4),
            "p50_ms": round(percentile(latencies, 50)),
            "p95_ms": round(percentile(latencies, 95)),
            "p99_ms": round(percentile(latencies, 99)),
        }


def endpoint_health(data: Path, output: Path) -> MapReduce:
    """Report the error rate and latency percentiles of each route."""
    return MapReduce(data / "access", EndpointMapper(), EndpointReducer(), output, writer=Csv(key="endpoint"))


def is_bot(agent: str) -> bool:
    agent = agent.lower()
    return agent == "-" or any(marker in agent for marker in BOT_MARKERS)


class PageViews(Mapper):
    def map(self, key, line):
        m = ACCESS_LINE.match(line)
        if m is None:
            return
        hit = m.groupdict()
        if is_bot(hit["agent"]) or hit["url"].startswith(("/static", "/api")):
            return
        when = datetime.strptime(hit["time"], "%d/%b/%Y:%H:%M:%S %z")
        visitor = hit["user"] if hit["user"] != "-" else hit["ip"]
        yield visitor, (when, hit["url"])


class Visits(Reducer):
    def reduce(self, visitor, views):
        visits = []
        for when, url in sorted(views):
            if not visits or when - visits[-1][-1][0] > SESSION_TIMEOUT:
                visits.append([])
            visits[-1].append((when, url))

        for visit in visits:
            start, landing = visit[0]
            end = visit[-1][0]
            summary = {
                "start": start.isoformat(),
                "seconds": int((end - start).total_seconds()),
                "pages": len(visit),
                "landing": landing,
                "converted": any(url == "/checkout" for _, url in visit),
            }
            yield visitor, summary


def visits(data: Path, output: Path) -> MapReduce:
    """Cut each person's page views into visits, and mark those that reached the checkout."""
    return MapReduce(data / "access", PageViews(), Visits(), output, writer=JsonLines(key="visitor"))


def extract_searches(_, line):
    if "/search?" not in line:
        return
    try:
        request = line.split('"')[1]
        _method, url, _protocol = request.split()
    except (IndexError, ValueError):
        return
    params = parse_qs(urlparse(url).query)
    # Later pages belong to a search that has been counted already.
    if params.get("page", ["1"])[0] != "1":
        return
    for query in params.get("q", []):
        yield query.strip().lower(), 1


def site_searches(data: Path, output: Path) -> MapReduce:
    """Count what people type into the shop's search box."""
    return MapReduce(data / "access", extract_searches, Sum(), output)


class CrashMapper(Mapper):
    FRAME = re.compile(r'File "(.+?)", line (\d+), in (\w+)')

    def map(self, key, entry):
        header, *trace = entry.splitlines()
        if " ERROR " not in header or not trace:
            return
        frames = self.FRAME.findall(entry)
        if not frames or trace[-1].startswith(" ") or ": " not in trace[-1]:
            self.context.count("truncated tracebacks")
            return
        filename, lineno, function = frames[-1]
        exception, _, message = trace[-1].partition(": ")
        service = header[header.index("[") + 1 : header.index("]")]
        where = f"{filename.rsplit('/', 1)[-1]}:{lineno} in {function}"
        yield (exception, where), {"time": header[:19], "service": service, "message": message}


class CrashReducer(Reducer):
    def reduce(self, signature, crashes):
        services = Counter(crash["service"] for crash in crashes)
        return {
            "count": len(crashes),
            "first_seen": min(crash["time"] for crash in crashes),
            "last_seen": max(crash["time"] for crash in crashes),
            "worst_service": services.most_common(1)[0][0],
            "example": crashes[0]["message"],
        }


def crash_groups(data: Path, output: Path) -> MapReduce:
    """Group tracebacks by their exception and innermost frame."""
    return MapReduce(
        data / "app",
        CrashMapper(),
        CrashReducer(),
        output,
        reader=Lines(record_start=r"\d{4}-"),
        writer=JsonLines(key=("exception", "where")),
    )


class ApdexMapper(Mapper):
    def __init__(self, target_ms: int = 100):
        self.target_ms = target_ms

    def map(self, key, value):
        if "request done" not in value:
            return
        parts = value.split()
        day = parts[0]
        service = parts[3].strip("[]")
        fields = dict(part.split("=", 1) for part in parts if "=" in part)
        if not fields.get("duration_ms"):
            self.context.count("no duration")
            return
        duration = int(fields["duration_ms"])
        if duration <= self.target_ms:
            yield (service, day), (1, 0, 1)
        elif duration <= 4 * self.target_ms:
            yield (service, day), (0, 1, 1)
        else:
            yield (service, day), (0, 0, 1)


def add_columns(key, rows):
    return tuple(sum(column) for column in zip(*rows, strict=True))


def apdex_score(key, rows):
    satisfied, tolerating, total = add_columns(key, rows)
    return round((satisfied + tolerating / 2) / total, 3)


def daily_apdex(data: Path, output: Path) -> MapReduce:
    """Score each service's response times for each day, on the Apdex scale."""
    return MapReduce(data / "app", ApdexMapper(target_ms=120), apdex_score, output, combiner=add_columns)


JOBS = [endpoint_health, visits, site_searches, crash_groups, daily_apdex]
