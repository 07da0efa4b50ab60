"""Input from a web server of the test's own."""

import gzip
import http.server
import re
import threading
import time

import pytest

from mapreduce import Items, Mapper
from tests.support.disks import damage_when_read
from tests.support.jobs import failure, run

aiohttp = pytest.importorskip("aiohttp", reason="comes with the s3 extra")

TEXT = b"".join(b"%0999d\n" % number for number in range(300))
LINES = list(enumerate(TEXT.decode().splitlines(), 1))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        web, content, status = self.server, self.server.content, 200
        web.requests += 1
        fault = web.fault(self)
        if isinstance(fault, int):
            return self.send_error(fault)
        if web.ranges and (span := self.headers["Range"]):
            first, last = map(int, span.removeprefix("bytes=").split("-"))
            content, status = content[first : last + 1], 206
        if fault == "short":
            content = content[:-1]
        self.send_response(status)
        for name, value in web.headers.items():
            self.send_header(name, value)
        if fault not in ("no length", "cut with no length"):
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[: len(content) // 2])
            time.sleep(0.2 if fault == "slow" else 0)
            self.wfile.write(b"" if fault in ("cut", "cut with no length") else content[len(content) // 2 :])
        return None

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def web(work, monkeypatch):
    monkeypatch.setattr("mapreduce.storage.retries.FIRST_PAUSE_S", 0)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.content, web.headers, web.ranges, web.fault, web.requests = TEXT, {}, False, lambda _: None, 0
        web.url, web.handle_error = f"http://127.0.0.1:{web.server_port}", lambda *_: None
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        yield web
        web.shutdown()


def test_a_web_server_without_ranges_is_read_too(web):
    assert list(run(f"{web.url}/a.txt", split_size="100kB")) == LINES


@pytest.mark.parametrize("encoded", [False, True])
def test_a_download_that_is_damaged_on_disk_fails_the_job(web, monkeypatch, encoded):
    if encoded:
        web.content, web.headers = gzip.compress(TEXT), {"Content-Encoding": "gzip"}
    damage_when_read(monkeypatch, "a.txt")
    assert re.search(r"its copy of http.*/a.txt: .* is damaged", failure(f"{web.url}/a.txt"))


def test_a_download_that_is_a_side_file_reaches_the_code_as_plain_bytes(web):
    class Reading(Mapper):
        def map(self, key, _):
            yield key, self.context.file("a.txt").read_bytes()

    assert list(run(Items([0]), Reading(), files=[f"{web.url}/a.txt"])) == [(1, TEXT)]


@pytest.mark.parametrize(
    ("ranges", "fault"),
    [(True, 503), (True, "cut"), (False, 503), (False, "cut"), (False, "cut with no length")],
)
def test_a_passing_fault_at_any_request_goes_unnoticed(web, ranges, fault):
    web.ranges = ranges
    run(f"{web.url}/a.txt", split_size="1MB")
    for first in range(1, web.requests + 1):
        web.requests = 0
        web.fault = lambda _, first=first: fault if web.requests in (first, first + 1) else None
        assert list(run(f"{web.url}/a.txt", split_size="1MB")) == LINES


@pytest.mark.parametrize(("status", "requests"), [(404, 2), (503, 6)])
def test_a_fault_that_lasts_is_an_error(web, monkeypatch, status, requests):
    monkeypatch.setattr("mapreduce.storage.retries.PATIENCE_S", 0)
    web.fault = lambda _: status
    assert f"a.txt: {status}" in failure(f"{web.url}/a.txt")
    assert web.requests == requests  # a HEAD and a GET for each try


def test_a_download_of_unknown_length_is_confirmed_by_another(web):
    web.fault = lambda _: "no length"
    assert list(run(f"{web.url}/a.txt")) == LINES
    first = web.requests - 1
    web.requests = 0
    web.fault = lambda _: "cut with no length" if web.requests == first else "no length"
    assert list(run(f"{web.url}/a.txt")) == LINES


def test_a_download_may_outlast_the_total_timeout_of_aiohttp(web, monkeypatch):
    monkeypatch.setattr("aiohttp.client.DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=0.05))
    monkeypatch.setattr("mapreduce.storage.retries.PATIENCE_S", 0)
    web.fault = lambda _: "slow"
    assert list(run(f"{web.url}/a.txt")) == LINES


@pytest.mark.parametrize("size", [1000, len(TEXT)])
def test_a_range_that_comes_short_is_an_error(web, size):
    web.content, web.ranges = TEXT[:size], True
    web.fault = lambda request: "short" if request.headers.get("Range", "").startswith("bytes=0-") else None
    assert "where its listing promised" in failure(f"{web.url}/a.txt")


@pytest.mark.parametrize(("name", "times"), [("a.txt", 1), ("a.txt.gz", 1), ("a.txt.gz", 2)])
def test_a_content_encoding_is_undone_once_and_checked(web, name, times):
    web.headers, web.ranges = {"Content-Encoding": "gzip"}, True
    for _ in range(times):
        web.content = gzip.compress(web.content)
    assert list(run(f"{web.url}/{name}")) == LINES
    web.content = web.content[:-20]
    assert re.search("end-of-stream|cut short", failure(f"{web.url}/{name}"))
