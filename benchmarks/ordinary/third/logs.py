"""Jobs on the web server's and the application's logs."""

import re
from collections import Counter, deque
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines, Lines
from mapreduce.reducers import Aggregate, Count, Mean, Quantiles, Sum, Top

ACCESS_LINE = re.compile(
    r"(?P<ip>\S+) \S+ (?P<user>\S+) \[(?P<time>[^\]]+)\] "
    r'"(?P<method>[A-Z]+) (?P<url>\S+) HTTP/[\d.]+" (?P<status>\d{3}) (?P<size>\d+|-) '
    r'"(?P<referrer>[^"]*)" "(?P<agent>[^"]*)" (?P<seconds>\d+\.\d{3})$'
)
FAILED_LOGIN = re.compile(r"login failed for '(.+)' from (\d+\.\d+\.\d+\.\d+)$")
FRAME = re.compile(r'File "([^"]+)", line (\d+), in (\w+)')
EXCEPTION = re.compile(r"([\w.]+Error): (.+)")

ROBOTS = ("bot", "curl", "python-requests")
VISIT_TIMEOUT = timedelta(minutes=30)


class Hit(NamedTuple):
    time: datetime
    path: str
    referrer: str


def route_and_timing(_, line):
    match = ACCESS_LINE.match(line)
    if not match:
        return
    path = match["url"].partition("?")[0]
    route = "/static/*" if path.startswith("/static/") else re.sub(r"/\d+", "/{id}", path)
    timing = {
        "ms": round(float(match["seconds"]) * 1000),
        "failed": int(match["status"]) >= 500,
        "bytes": 0 if match["size"] == "-" else int(match["size"]),
    }
    yield (match["method"], route), timing


def route_latency(data: Path, output: Path) -> MapReduce:
    """Requests, error rate, traffic and latency percentiles for each route."""
    summary = Aggregate(
        requests=Count(),
        error_rate=Mean("failed"),
        bytes_sent=Sum("bytes"),
        p50_p95_p99_ms=Quantiles(0.5, 0.95, 0.99, field="ms"),
    )
    return MapReduce(
        data / "access", route_and_timing, summary, output, writer=JsonLines(key=("method", "route"))
    )


def searches(_, line):
    if '"GET /search?' not in line:
        return
    match = ACCESS_LINE.match(line)
    if not match:
        return
    params = parse_qs(urlsplit(match["url"]).query)
    # Later pages are the same search, so they are not counted again.
    if "q" in params and params.get("page", ["1"])[0] == "1":
        yield params["q"][0].strip().lower(), 1


def top_searches(data: Path, output: Path) -> MapReduce:
    """The hundred phrases that visitors search for most."""
    counts = MapReduce(data / "access", searches, Sum())
    best = MapReduce(counts, lambda phrase, count: [("top", (count, phrase))], Top(100))

    def ranked(_, phrases):
        for rank, (count, phrase) in enumerate(phrases, 1):
            yield rank, {"phrase": phrase, "searches": count}

    return MapReduce(best, ranked, None, output, writer=Csv(key="rank"))


class PageViews(Mapper):
    def map(self, _, line):
        match = ACCESS_LINE.match(line)
        if not match:
            self.context.count("malformed lines")
            return
        agent = match["agent"].lower()
        if any(robot in agent for robot in ROBOTS):
            self.context.count("robot requests")
            return
        path = urlsplit(match["url"]).path
        if path.startswith(("/static/", "/api/")):
            return
        time = datetime.strptime(match["time"], "%d/%b/%Y:%H:%M:%S %z")
        yield match["ip"], Hit(time, path, match["referrer"])


class Visits(Reducer):
    def reduce(self, ip, hits):
        visit = []
        for hit in hits:
            if visit and hit.time - visit[-1].time > VISIT_TIMEOUT:
                yield ip, self.describe(visit)
                visit = []
            visit.append(hit)
        yield ip, self.describe(visit)

    @staticmethod
    def describe(visit):
        first, last = visit[0], visit[-1]
        return {
            "started": first.time.isoformat(),
            "seconds": int((last.time - first.time).total_seconds()),
            "pages": len(visit),
            "source": urlsplit(first.referrer).hostname or "direct",
            "landing_page": first.path,
            "exit_page": last.path,
            "checked_out": any(hit.path == "/checkout" for hit in visit),
        }


def visits(data: Path, output: Path) -> MapReduce:
    """Each human visit, with where it came from and whether it reached the checkout."""
    return MapReduce(
        data / "access",
        PageViews(),
        Visits(),
        output,
        sort_values=lambda hit: hit.time,
        writer=JsonLines(key="ip"),
    )


class Crashes(Mapper):
    def map(self, _, entry):
        header, *traceback = entry.splitlines()
        if " ERROR " not in header:
            return
        frames = FRAME.findall(entry)
        exception = EXCEPTION.match(traceback[-1]) if traceback else None
        if not frames or not exception:
            self.context.count("truncated tracebacks")
            return
        day, time, _level, service, *_rest = header.split()
        file, line, function = frames[-1]
        place = f"{Path(file).name}:{line} in {function}"
        yield (exception[1], place), (f"{day} {time[:8]}", service.strip("[]"), exception[2])


def summarise_crashes(_, crashes):
    times = [time for time, _, _ in crashes]
    services = Counter(service for _, service, _ in crashes)
    return {
        "count": len(crashes),
        "first_seen": min(times),
        "last_seen": max(times),
        "services": dict(services.most_common()),
        "example": crashes[0][2],
    }


def crash_digest(data: Path, output: Path) -> MapReduce:
    """Unhandled errors, grouped by their type and the line that raised them."""
    return MapReduce(
        data / "app",
        Crashes(),
        summarise_crashes,
        output,
        reader=Lines(record_start=r"\d{4}-"),
        writer=JsonLines(key=("exception", "raised_at")),
    )


def failed_logins(_, line):
    if match := FAILED_LOGIN.search(line):
        user, address = match.groups()
        yield address, (datetime.fromisoformat(line[:19]), user)


class Bursts(Reducer):
    def __init__(self, window, threshold):
        self.window = window
        self.threshold = threshold

    def reduce(self, address, failures):
        recent = deque()
        peak, peak_at = 0, None
        for time, _ in failures:
            recent.append(time)
            while time - recent[0] > self.window:
                recent.popleft()
            if len(recent) > peak:
                peak, peak_at = len(recent), time
        if peak < self.threshold:
            return None
        return {
            "failures": len(failures),
            "accounts_tried": len({user for _, user in failures}),
            "worst_burst": peak,
            "worst_burst_at": peak_at.isoformat(),
        }


def suspicious_addresses(data: Path, output: Path) -> MapReduce:
    """Addresses with three or more failed logins within a week."""
    return MapReduce(
        data / "app",
        failed_logins,
        Bursts(window=timedelta(days=7), threshold=3),
        output,
        sort_values=True,
        writer=Csv(key="address"),
    )


JOBS = [route_latency, top_searches, visits, crash_digest, suspicious_addresses]
