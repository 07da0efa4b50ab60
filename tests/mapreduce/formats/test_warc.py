"""`read_warc`, on responses as servers really send them."""

import gzip
import zlib
from datetime import UTC, datetime

import pytest

import mapreduce as mr
from framework.errors import TaskError
from mapreduce.formats import Warc, html_text
from tests.support.programs import write
from tests.support.reading import compressed, values

pytest.importorskip("fastwarc")
brotli = pytest.importorskip("brotli")
BODY = b"<p>hello</p>" * 9


def record(block, kind="response", content_type="application/http; msgtype=response"):
    headers = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: <http://a/>\r\n"
    headers += "WARC-Date: 2026-01-02T03:04:05Z\r\n"
    return (
        f"{headers}Content-Type: {content_type}\r\nContent-Length: {len(block)}\r\n\r\n".encode()
        + block
        + b"\r\n\r\n"
    )


def response(body, *headers):
    lines = ["HTTP/1.1 404 Not Found", "content-type: text/html; charset=latin1", *headers, "", ""]
    return record("\r\n".join(lines).encode() + body)


def chunked(body):
    return b"5\r\n%b\r\n%x;a=b\r\n%b\r\n0\r\n\r\n" % (body[:5], len(body) - 5, body[5:])


def test_responses_and_conversions_are_pages_and_nothing_else_is(work):
    records = [
        record(b"a: b", "warcinfo"),
        response(BODY),
        record(b"GET /", "request"),
        record(b"text", "conversion", "text/plain"),
    ]
    write("a.warc.gz", b"".join(map(gzip.compress, records)))
    page = {"url": "http://a/", "date": datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)}
    assert list(mr.read_warc("a.warc.gz")) == [
        page | {"content_type": "text/html; charset=latin1", "status": 404, "data": BODY},
        page | {"content_type": "text/plain", "status": None, "data": b"text"},
    ]
    with pytest.raises(mr.JobFailed, match=r"a.warc.gz record 4: 'http://a/'"):
        mr.read_warc("a.warc.gz").map(lambda page: page["status"] + 1).count(cluster="inline")


@pytest.mark.parametrize(
    "content",
    [
        response(chunked(BODY), "Transfer-Encoding: Chunked"),
        response(chunked(gzip.compress(BODY)), "Content-Encoding: x-gzip", "Transfer-Encoding: chunked"),
        response(chunked(gzip.compress(BODY)), "Transfer-Encoding: gzip, chunked"),
        response(brotli.compress(gzip.compress(BODY)), "Content-Encoding: gzip", "Content-Encoding: br"),
        response(zlib.compress(BODY), "Content-Encoding: deflate"),
        response(zlib.compress(BODY)[2:-4], "Content-Encoding: deflate"),
        response(compressed(BODY, "zstd"), "Content-Encoding: zstd"),
        response(BODY, "Content-Encoding: gzip", "Transfer-Encoding: chunked"),
        response(BODY, "Content-Encoding: utf-8"),
        record(b"HTTP/1.0 200 OK\nServer: old\n\n" + BODY),
        record(BODY),
    ],
    ids=len,
)
def test_encodings_are_undone(content):
    assert [page["data"] for page in values(Warc(), content)] == [BODY]


@pytest.mark.parametrize(
    "bad",
    [
        response(gzip.compress(BODY)[:-12], "Content-Encoding: gzip"),
        response(chunked(BODY)[:-12], "Transfer-Encoding: chunked"),
        response(BODY, "Content-Encoding: br"),
        response(BODY, "Content-Encoding: compress"),
        response(gzip.compress(bytes(5000)), "Content-Encoding: gzip"),
    ],
    ids=len,
)
def test_a_body_that_cannot_be_decoded_is_one_bad_record(bad, monkeypatch):
    for module in "records", "bodies":  # The first takes the value from the second when it is imported.
        monkeypatch.setattr(f"mapreduce.formats.warc.{module}.MOST_BYTES", 1000)
    skipped = []
    assert [page["data"] for page in values(Warc(), bad + response(BODY), skipped=skipped)] == [BODY]
    assert skipped == ["f record 1: 'http://a/'"]


def test_a_file_that_is_cut_anywhere_in_a_record_fails_the_job():
    first, second = response(BODY), record(b"GET / HTTP/1.1", "request")
    for size in [*range(1, len(first) - 4), *range(len(first) + 1, len(first + second) - 4)]:
        with pytest.raises(TaskError, match="cut short, damaged or not WARC"):
            values(Warc(), (first + second)[:size])


def test_a_pages_text_follows_the_charset_of_its_header():
    assert html_text(b"<meta charset=utf-8>caf\xe9", "text/html; Charset=ISO-8859-1") == "café"
    assert html_text("café".encode(), "text/html; charset=unknown") == "café"


@pytest.mark.parametrize(
    "content",
    [
        record(
            b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: a\r\n\r\nHTTP/1.1  404 No\r\n\r\n"
            + BODY
        ),
        response(gzip.compress(BODY[:9]) + gzip.compress(BODY[9:]) + b"\r\n", "Content-Encoding: gzip"),
        response(BODY).replace(b"application/http", b"Application/HTTP"),
        response(BODY, "Set-Cookie: " + "x" * 40_000).replace(b"http://a/", b"http://" + b"a" * 40_000),
    ],
    ids=range(4),
)
def test_an_odd_response_gives_its_own_status_and_body(content):
    assert [(page["status"], page["data"]) for page in values(Warc(), content)] == [(404, BODY)]
