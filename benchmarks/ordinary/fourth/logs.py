"""Jobs on the web server's access log and the application's log."""

import re
from collections import Counter, deque
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines, Lines
from mapreduce.reducers import Aggregate, Count, Mean, Quantiles, Sum

ACCESS_LINE = re.compile(
    r"(?P<ip>\S+) \S+ (?P<user>\S+) \[(?P<time>[^\]]+)\] "
    r'"(?P<method>[A-Z]+) (?P<url>\S+) [^"]*" (?P<status>\d{3}) (?P<size>\d+|-) '
    r'"(?P<referrer>[^"]*)" "(?P<agent>[^"]*)" (?P<seconds>\d+\.\d{3})$'
)
APP_LINE = re.compile(r"(\S+ \S+) (\w+) +\[(\w+)\] (\S+) - (.*)")
FAILED_LOGIN = re.compile(r"login failed for '(.+)' from (\d+\.\d+\.\d+\.\d+)$")
FRAME = re.compile(r'File "([^"]+)", line (\d+), in (\w+)')


@dataclass
class Request:
    ip: str
    time: datetime
    method: str
    url: str
    status: int
    agent: str

    @classmethod
    def from_line(cls, line):
        match = ACCESS_LINE.match(line)
        if match is None:
            return None
        return cls(
            ip=match["ip"],
            time=datetime.strptime(match["time"], "%d/%b/%Y:%H:%M:%S %z"),
            method=match["method"],
            url=match["url"],
            status=int(match["status"]),
            agent=match["agent"],
        )

    @property
    def is_bot(self):
        agent = self.agent.lower()
        return any(marker in agent for marker in ("bot", "curl", "python-requests"))


class EndpointTimings(Mapper):
    def map(self, _, line):
        match = ACCESS_LINE.match(line)
        if not match:
            self.context.count("malformed lines")
            return
        path = match["url"].partition("?")[0]
        route = "/static/*" if path.startswith("/static/") else re.sub(r"/\d+", "/{id}", path)
        timing = {"ms": round(float(match["seconds"]) * 1000), "failed": int(match["status"]) >= 500}
        yield (match["method"], route), timing


def endpoint_slos(data: Path, output: Path) -> MapReduce:
    """Request count, error rate and latency percentiles for each endpoint."""
    summary = Aggregate(
        requests=Count(), error_rate=Mean("failed"), p50_p95_p99=Quantiles(0.5, 0.95, 0.99, field="ms")
    )
    return MapReduce(
        data / "access", EndpointTimings(), summary, output, writer=JsonLines(key=("method", "route"))
    )


def campaign_events(_, line):
    request = Request.from_line(line)
    if request is None or request.is_bot or request.status >= 400:
        return
    url = urlsplit(request.url)
    query = parse_qs(url.query)
    if "utm_source" in query:
        yield request.ip, (request.time, "click", query["utm_source"][0])
    elif request.method == "POST" and url.path == "/checkout":
        yield request.ip, (request.time, "checkout", "")


class LastClick(Reducer):
    def __init__(self, window):
        self.window = window

    def reduce(self, ip, events):
        clicked_at = last_source = None
        for time, kind, source in events:
            if kind == "click":
                clicked_at, last_source = time, source
            elif clicked_at and time - clicked_at <= self.window:
                yield (time.date(), last_source), 1
            else:
                yield (time.date(), "direct"), 1


def checkout_attribution(data: Path, output: Path) -> MapReduce:
    """Daily checkouts by the last campaign that the visitor clicked in the previous 24 hours."""
    credited = MapReduce(data / "access", campaign_events, LastClick(timedelta(hours=24)), sort_values=True)
    return MapReduce(credited, None, Sum(), output, writer=Csv(key=("day", "source"), value="checkouts"))


def cache_lookups(_, line):
    if " app.cache - " not in line:
        return
    fields = line.split()
    if len(fields) < 8:
        return
    day, service, outcome = fields[0], fields[3].strip("[]"), fields[7]
    if outcome in ("hit", "miss"):
        yield (day, service), outcome


def hit_ratio(key, outcomes):
    hits = outcomes.count("hit")
    return {"hits": hits, "misses": len(outcomes) - hits, "hit_ratio": round(hits / len(outcomes), 4)}


def cache_hit_ratio(data: Path, output: Path) -> MapReduce:
    """The cache's hit ratio for each day and service."""
    return MapReduce(data / "app", cache_lookups, hit_ratio, output, writer=Csv(key=("day", "service")))


class Crashes(Mapper):
    def map(self, _, entry):
        first, *traceback = entry.splitlines()
        match = APP_LINE.match(first)
        if not match or match.group(2) != "ERROR":
            return
        frames = FRAME.findall(entry)
        if not frames or traceback[-1].startswith(" ") or ": " not in traceback[-1]:
            self.context.count("truncated tracebacks")
            return
        stamp, _, service, _, _ = match.groups()
        exception, message = traceback[-1].split(": ", 1)
        filename, lineno, function = frames[-1]
        location = f"{Path(filename).name}:{lineno} in {function}"
        yield (exception, location), {"time": stamp, "service": service, "message": message}


class CrashSummary(Reducer):
    def reduce(self, key, crashes):
        latest = max(crashes, key=lambda crash: crash["time"])
        return {
            "count": len(crashes),
            "first_seen": min(crash["time"] for crash in crashes),
            "last_seen": latest["time"],
            "last_message": latest["message"],
            "services": dict(Counter(crash["service"] for crash in crashes).most_common()),
        }


def crash_groups(data: Path, output: Path) -> MapReduce:
    """Group tracebacks by exception type and innermost frame, as an error tracker does."""
    return MapReduce(
        data / "app",
        Crashes(),
        CrashSummary(),
        output,
        reader=Lines(record_start=r"\d{4}-"),
        writer=JsonLines(key=("exception", "location")),
    )


def failed_logins(_, line):
    if match := FAILED_LOGIN.search(line):
        account, address = match.groups()
        yield address, (datetime.fromisoformat(line[:19]), account)


class SprayDetector(Reducer):
    WINDOW = timedelta(days=7)
    MIN_ACCOUNTS = 3

    def reduce(self, address, failures):
        recent = deque()
        peak, peak_time = 0, None
        for time, account in sorted(failures):
            recent.append((time, account))
            while time - recent[0][0] > self.WINDOW:
                recent.popleft()
            accounts = len({name for _, name in recent})
            if accounts > peak:
                peak, peak_time = accounts, time
        if peak < self.MIN_ACCOUNTS:
            return None
        return {"failures": len(failures), "peak_accounts": peak, "peak_time": peak_time.isoformat()}


def password_spraying(data: Path, output: Path) -> MapReduce:
    """Addresses that failed to log in to several different accounts within a week."""
    return MapReduce(data / "app", failed_logins, SprayDetector(), output, writer=Csv(key="address"))


JOBS = [endpoint_slos, checkout_attribution, cache_hit_ratio, crash_groups, password_spraying]
