"""Turns the records of a WARC file into pages.

FastWARC gives a record that is cut short as it is, and reads no further after a body that it cannot decode.
So each record is first taken whole, and then decoded by itself.
"""

from collections.abc import Iterator
from typing import Any

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch, lazy_batches
from mapreduce.formats.streams.source import LARGE_CHUNK_BYTES, Source
from mapreduce.formats.warc.bodies import MOST_BYTES, Undecodable, decoded

FIELDS = ["url", "date", "content_type", "status", "data"]
_PAGES = (WarcRecordType.response, WarcRecordType.conversion)


def read_pages(source: Source) -> Iterator[Batch]:
    """Return the pages of a file, with the fields that are wanted."""
    fields, place = source.wants.among(FIELDS), ""
    source.chunk_bytes = LARGE_CHUNK_BYTES

    def pages() -> Iterator[tuple[str, dict[str, Any]]]:
        nonlocal place
        for number, record, block in _records(source):
            url = (record.headers.get("WARC-Target-URI") or "").removeprefix("<").removesuffix(">")
            place = located(f"record {number}: {url!r:.200}", line=number)
            try:
                page = _page(record, url, block)
            except Undecodable as error:
                source.reject(place, str(error))
            else:
                yield source.path, page if fields is FIELDS else {name: page[name] for name in fields}

    return lazy_batches(pages(), lambda _: place)


def _records(source: Source) -> Iterator[tuple[int, WarcRecord, bytes | None]]:
    """Yield the number, headers and content of each page's record. One that is too large has no content."""
    number = 0
    try:
        for record in ArchiveIterator(source.stream(), parse_http=False, stream_detect=False):
            number += 1
            if not (record.headers.get("Content-Length") or "").isdigit():
                raise OSError("its header is incomplete")
            is_wanted = record.record_type in _PAGES and record.content_length <= MOST_BYTES
            block = record.reader.read() if is_wanted else None
            if (record.consume() if block is None else len(block)) < record.content_length:
                raise OSError("it ends early")
            if record.record_type in _PAGES:
                yield number, record, block
    except OSError as error:
        if error.errno:  # The system has failed, and the file is not at fault.
            raise
        source.fail(f"it is cut short, damaged or not WARC, at or after record {max(number, 1)} ({error}).")


def _page(record: WarcRecord, url: str, block: bytes | None) -> dict[str, Any]:
    if block is None:
        raise Undecodable(f"This record is larger than the limit of {MOST_BYTES >> 20} MB.")
    if "WARC-Segment-Number" in record.headers:
        raise Undecodable("This record is only the first of several segments, which are not joined.")
    status, content_type = None, record.headers.get("Content-Type")
    if record.is_http:
        status, content_type, block = decoded(block)
    date = record.record_date
    return {"url": url, "date": date, "content_type": content_type, "status": status, "data": block}
