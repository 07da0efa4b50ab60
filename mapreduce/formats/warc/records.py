"""Turns the records of a WARC file into pages.

FastWARC gives a record that is cut short as it is, and reads no further after a body that it cannot decode.
So each record is first taken whole, and then decoded by itself.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch, in_lists
from mapreduce.formats.streams.source import LARGE_CHUNK_BYTES, Source
from mapreduce.formats.warc.bodies import MOST_BYTES, MOST_HEADER_BYTES, Undecodable, decoded

FIELDS = ["url", "date", "content_type", "status", "data"]
_PAGES = (WarcRecordType.response, WarcRecordType.conversion)


class _Taken(NamedTuple):
    """A record that has been read to its end."""

    number: int
    record: WarcRecord
    block: bytes | None  # None if it is too large

    @property
    def url(self) -> str:
        return (self.record.headers.get("WARC-Target-URI") or "").removeprefix("<").removesuffix(">")

    def place(self, **facts: Any) -> str:
        return located(f"record {self.number}: {self.url!r:.200}", line=self.number, **facts)


class _Page(NamedTuple):
    fields: dict[str, Any]
    size_bytes: int
    taken: _Taken


def read_pages(source: Source) -> Iterator[Batch]:
    """Yield the pages of a file, with the fields that are wanted."""
    source.chunk_bytes = LARGE_CHUNK_BYTES
    for pages in in_lists(_pages(source), lambda page: page.size_bytes):
        yield Batch([(source.path, page.fields) for page in pages], partial(_place, pages))


def _place(pages: list[_Page], index: int) -> str:
    return pages[index].taken.place(record=pages[index].fields)


def _pages(source: Source) -> Iterator[_Page]:
    names = source.wants.among(FIELDS)
    for taken in _records(source):
        try:
            yield _page(taken, names)
        except Undecodable as error:
            source.reject(taken.place(), str(error))


def _records(source: Source) -> Iterator[_Taken]:
    """Yield the records that hold pages."""
    number = 0
    try:
        for record in ArchiveIterator(
            source.stream(), parse_http=False, stream_detect=False, max_header_len=MOST_HEADER_BYTES
        ):
            number += 1
            length, is_page = record.content_length, record.record_type in _PAGES
            if not (length or (record.headers.get("Content-Length") or "").isdigit()):
                raise OSError("its header is incomplete")
            block = record.reader.read(length) if is_page and length <= MOST_BYTES else None
            if (record.consume() if block is None else len(block)) < length:
                raise OSError("it ends early")
            if is_page:
                yield _Taken(number, record, block)
    except OSError as error:
        if error.errno:  # The system has failed, and the file is not at fault.
            raise
        source.fail(f"it is cut short, damaged or not WARC, at or after record {max(number, 1)} ({error}).")


def _page(taken: _Taken, names: list[str]) -> _Page:
    """Return a record's page with these fields, or raise Undecodable. Each header takes a while to find."""
    _, record, data = taken
    if data is None:
        raise Undecodable(f"This record is larger than the limit of {MOST_BYTES >> 20} MB.")
    if "WARC-Segment-Number" in record.headers:
        raise Undecodable("This record is only the first of several segments, which are not joined.")
    is_http = record.is_http or (record.headers.get("Content-Type") or "").lower().startswith(
        "application/http"
    )
    status, headers, data = decoded(data) if is_http else (None, record.headers, data)
    fields: dict[str, Any] = {}
    if "url" in names:
        fields["url"] = taken.url
    if "date" in names:
        fields["date"] = record.record_date
    if "content_type" in names:
        fields["content_type"] = headers.get("Content-Type")
    if "status" in names:
        fields["status"] = status
    if "data" in names:
        fields["data"] = data
    return _Page(fields, len(data), taken)
