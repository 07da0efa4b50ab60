"""Undoes the transfer and content encodings of an HTTP response.

Some crawlers store a body that they have decoded under its old headers. So an encoding is passed over if the
body does not begin as that encoding must.
"""

import re
from typing import Literal

import brotli
from fastwarc.warc import HeaderMap, WarcRecord
from zlib_ng import zlib_ng

from mapreduce.formats.streams.compression import compression_in, decompressor_of

MOST_BYTES = 256 << 20
MOST_HEADER_BYTES = 1 << 20
_CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
_STATUS = re.compile(rb"HTTP/\S+ +(\d{3})")
_INTERIM = re.compile(rb"HTTP/\S+ +1\d\d(?:[^\r\n]*+\r?\n)+?\r?\n(?=HTTP/)")  # such as `100 Continue`
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]+[ \t]*(?:;[^\r\n]*)?\r?\n")
_NOT_UNDONE = {"compress", "sdch", "dcb", "dcz", "aes128gcm"}


class Undecodable(Exception):
    """Says why a record gives no page."""


def decoded(response: bytes) -> tuple[int | None, HeaderMap, bytes]:
    """Return the status, the headers and the body of a response, or raise Undecodable."""
    if not response.startswith(b"HTTP/"):  # The oldest servers send no headers.
        return None, HeaderMap(), response
    start = 0
    while interim := _INTERIM.match(response, start):
        start = interim.end()
    line, end = _STATUS.match(response, start), _END_OF_HEAD.search(response, start)
    status = int(line[1]) if line else None
    head, body = (response[start : end.end()], response[end.end() :]) if end else (response[start:], b"")
    try:
        headers = _parsed(head, "none").http_headers
        if b"-encoding" not in head.lower():
            return status, headers, body
        content, transfer = _names(headers, "Content-Encoding"), _names(headers, "Transfer-Encoding")
        if "chunked" in transfer and _CHUNK_SIZE.match(body):
            body = _parsed(_CHUNKED + body, "transfer").reader.read()
    except OSError as error:
        raise Undecodable(f"This response is cut short or damaged ({error}).") from None
    for encoding in reversed([*content, *transfer]):
        body = _without(encoding.removeprefix("x-"), body) if body else body
    return status, headers, body


def _parsed(response: bytes, auto_decode: Literal["none", "transfer"]) -> WarcRecord:
    record = WarcRecord()
    record.set_bytes_payload(response)
    record.is_http = True
    # Without quirks, headers that end in a bare LF are lost.
    record.parse_http(auto_decode, max_header_len=MOST_HEADER_BYTES, quirks_mode=True)
    return record


def _names(headers: HeaderMap, header: str) -> list[str]:
    return [name.strip().lower() for value in headers.get_multiple(header) for name in value.split(",")]


def _without(encoding: str, body: bytes) -> bytes:
    """Undo one encoding. A name that is none, such as `utf-8`, changes nothing, as in a browser."""
    if encoding in _NOT_UNDONE:
        raise Undecodable(f"This response has the encoding {encoding}, which cannot be undone.")
    if encoding not in ("br", "deflate", compression_in(body)):
        return body
    try:
        plain, is_whole = _decompressed(encoding, body)
    except Exception as error:  # Each library has its own exception.
        raise Undecodable(f"This response is damaged, or not {encoding} ({error}).") from None
    if len(plain) >= MOST_BYTES:
        raise Undecodable(f"This response decompresses to more than the limit of {MOST_BYTES >> 20} MB.")
    if not is_whole:
        raise Undecodable(f"This response ends in the middle of its {encoding} stream.")
    return plain


def _decompressed(encoding: str, body: bytes) -> tuple[bytes, bool]:
    """Return the start of what a body decompresses to, and whether that is all."""
    if encoding == "br":
        stream = brotli.Decompressor()
        return stream.process(body, output_buffer_limit=MOST_BYTES), stream.is_finished()
    if encoding == "deflate":  # Servers send it with zlib's header and without.
        has_header = body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
        stream = zlib_ng.decompressobj(zlib_ng.MAX_WBITS if has_header else -zlib_ng.MAX_WBITS)
        return stream.decompress(body, MOST_BYTES), stream.eof
    plain = bytearray()
    while compression_in(body) == encoding and len(plain) < MOST_BYTES:  # There may be several streams.
        stream = decompressor_of(encoding)
        plain += stream.decompress(body, MOST_BYTES - len(plain))
        body = stream.unused_data
    return bytes(plain), stream.eof
