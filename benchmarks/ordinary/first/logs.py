"""Jobs on web access logs and application logs."""

import re
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qs, urlparse

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines, Lines
from mapreduce.reducers import Sum

ACCESS_RE = re.compile(
    r"(?P<ip>\S+) \S+ (?P<user>\S+) \[(?P<time>[^\]]+)\] "
    r'"(?P<method>[A-Z]+) (?P<url>\S+) [^"]*" (?P<status>\d{3}) (?P<size>\d+|-) '
    r'"(?P<referrer>[^"]*)" "(?P<agent>[^"]*)" (?P<seconds>[\d.]+)$'
)
BOT_MARKERS = ("bot", "spider", "curl", "python-requests")
SESSION_TIMEOUT = timedelta(minutes=30)


class HourlyStatusMapper(Mapper):
    def map(self, key, line):
        parts = line.split()
        try:
            hour = parts[3][1:15]  # 01/Mar/2026:13
            status = int(parts[8])
        except (IndexError, ValueError):
            self.context.count("malformed")
            return
        yield (hour, f"{status // 100}xx"), 1


class SumReducer(Reducer):
    def reduce(self, key, values):
        return sum(values)


def status_by_hour(data: Path, output: Path) -> MapReduce:
    """Count the requests of each hour by status class."""
    return MapReduce(data / "access", HourlyStatusMapper(), SumReducer(), output, combiner=SumReducer())


def normalize_path(url: str) -> str:
    path = url.split("?", 1)[0]
    return re.sub(r"/\d+", "/:id", path)


def percentile(ordered: list[float], pct: int) -> float:
    index = round(pct / 100 * (len(ordered) - 1))
    return ordered[index]


class LatencyMapper(Mapper):
    def map(self, key, line):
        m = ACCESS_RE.match(line)
        if not m:
            self.context.count("unparsed")
            return
        path = normalize_path(m.group("url"))
        if path.startswith("/static/"):
            return
        yield f"{m.group('method')} {path}", float(m.group("seconds")) * 1000


class LatencyReducer(Reducer):
    def reduce(self, endpoint, values):
        latencies = sorted(values)
        stats = {"requests": len(latencies), "mean_ms": round(sum(latencies) / len(latencies), 1)}
        for pct in (50, 95, 99):
            stats[f"p{pct}_ms"] = round(percentile(latencies, pct), 1)
        return stats


def endpoint_latency(data: Path, output: Path) -> MapReduce:
    """Report the mean and percentiles of each endpoint's response time."""
    return MapReduce(data / "access", LatencyMapper(), LatencyReducer(), output, writer=Csv(key="endpoint"))


def parse_access_line(line: str) -> dict | None:
    match = ACCESS_RE.match(line)
    if match is None:
        return None
    hit = match.groupdict()
    hit["time"] = datetime.strptime(hit["time"], "%d/%b/%Y:%H:%M:%S %z")
    hit["status"] = int(hit["status"])
    hit["size"] = 0 if hit["size"] == "-" else int(hit["size"])
    return hit


def is_bot(agent: str) -> bool:
    agent = agent.lower()
    return any(marker in agent for marker in BOT_MARKERS)


class PageViews(Mapper):
    def map(self, key, line):
        hit = parse_access_line(line)
        if hit is None:
            self.context.count("unparsed")
        elif is_bot(hit["agent"]):
            self.context.count("bots")
        elif hit["status"] < 400 and not hit["url"].startswith(("/static/", "/api/")):
            yield hit["ip"], (hit["time"], hit["url"])


class Sessionize(Reducer):
    def reduce(self, ip, views):
        session = []
        for view in sorted(views):
            if session and view[0] - session[-1][0] > SESSION_TIMEOUT:
                yield ip, self.summarize(session)
                session = []
            session.append(view)
        yield ip, self.summarize(session)

    def summarize(self, session):
        start, landing_page = session[0]
        return {
            "start": start.isoformat(),
            "seconds": int((session[-1][0] - start).total_seconds()),
            "pages": len(session),
            "landing_page": landing_page,
            "converted": any(url == "/checkout" for _, url in session),
        }


def visitor_sessions(data: Path, output: Path) -> MapReduce:
    """Split each visitor's page views into sessions that end after 30 idle minutes."""
    return MapReduce(data / "access", PageViews(), Sessionize(), output, writer=JsonLines(key="ip"))


def extract_search_terms(_, line):
    if "/search?" not in line:
        return
    try:
        _method, url, _protocol = line.split('"')[1].split(" ")
    except ValueError:
        return
    params = parse_qs(urlparse(url).query)
    # Paging through the results is not a new search.
    if params.get("page", ["1"])[0] != "1":
        return
    for query in params.get("q", []):
        yield query.strip().lower(), 1


def search_terms(data: Path, output: Path) -> MapReduce:
    """Count what visitors typed into the search box."""
    return MapReduce(data / "access", extract_search_terms, Sum(), output)


class ErrorMapper(Mapper):
    HEADER = re.compile(r"^(\S+ \S+) (\w+)\s+\[(\w+)\] (\S+) - (.*)")
    FRAME = re.compile(r'File "([^"]+)", line (\d+), in (\w+)')

    def map(self, key, entry):
        lines = entry.splitlines()
        header = self.HEADER.match(lines[0])
        if not header:
            self.context.count("bad_header")
            return
        timestamp, level, service, _logger, _message = header.groups()
        if level not in ("ERROR", "CRITICAL"):
            return
        frames = self.FRAME.findall(entry)
        exc_type, sep, _detail = lines[-1].partition(": ")
        if not frames or not sep:
            self.context.count("no_traceback")
            return
        filename, lineno, function = frames[-1]
        location = f"{filename.rsplit('/', 1)[-1]}:{lineno} in {function}"
        yield (exc_type, location), {"time": timestamp, "service": service}


class ErrorReducer(Reducer):
    def reduce(self, key, events):
        services = Counter(e["service"] for e in events)
        return {
            "count": len(events),
            "first_seen": min(e["time"] for e in events),
            "last_seen": max(e["time"] for e in events),
            "top_services": [name for name, _ in services.most_common(3)],
        }


def error_groups(data: Path, output: Path) -> MapReduce:
    """Group the application's tracebacks by exception and by where it was raised."""
    return MapReduce(
        data / "app",
        ErrorMapper(),
        ErrorReducer(),
        output,
        reader=Lines(record_start=r"\d{4}-"),
        writer=JsonLines(key=("exception", "location")),
    )


JOBS = [status_by_hour, endpoint_latency, visitor_sessions, search_terms, error_groups]
