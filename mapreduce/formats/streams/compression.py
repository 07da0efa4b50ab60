"""Compressed files: known by their first bytes, and read to their last."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any, BinaryIO, cast

CHUNK_BYTES = 1 << 15
GZIP_LEVEL = 4  # 10 to 50 % faster than the usual 6 on text and JSON, for at most 3 % more bytes
EXTENSIONS = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}
_NAMES = re.compile(r"\.(?:(?P<gzip>[bt]?gz)|(?P<bz2>t?bz2)|(?P<xz>t?xz)|(?P<zstd>t?zst))\Z", re.IGNORECASE)
_SIGNATURES = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08[\0-\x1f])|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # pzstd begins with a skippable frame
)


def kind_by_name(name: str, extensions: re.Pattern[str]) -> str | None:
    """The group of `extensions` that matches the end of a path, or of the file's name within a URL."""
    if name.startswith(("zip://", "tar://", "libarchive://")):
        name = name.partition("::")[0]  # what follows is its archive
    match = extensions.search(name)
    if not match and name.startswith(("http://", "https://")):
        match = extensions.search(re.split("[?#]", name)[0])
    return match.lastgroup if match else None


def compression_of(name: str) -> str | None:
    """What a name promises, which is all that is known before the file is opened."""
    return kind_by_name(name, _NAMES)


def compression_in(head: bytes) -> str | None:
    return match.lastgroup if (match := _SIGNATURES.match(head)) else None


def compressing(stream: BinaryIO, kind: str) -> BinaryIO:
    """Closing the result leaves `stream` open."""
    library = _library(kind)
    if kind == "gzip":
        # No name and no time in the header, so that the same data gives the same bytes.
        return cast(BinaryIO, library.GzipFile("", "wb", compresslevel=GZIP_LEVEL, fileobj=stream, mtime=0))
    settings = {"options": {library.CompressionParameter.checksum_flag: 1}} if kind == "zstd" else {}
    return cast(BinaryIO, library.open(stream, "wb", **settings))


def decompressed(stream: BinaryIO, kind: str) -> Iterator[bytes]:
    """Raises unless every byte is part of a whole stream, or is a zero that pads one.

    Each chunk waits for the next, so that whoever has read the last byte has had the checksum verified.
    """
    held = b""
    for chunk in filter(None, _streams(stream, kind)):
        if held:
            yield held
        held = chunk
    if not stream.tell():
        raise EOFError("it is empty")
    if held:
        yield held


def plain_size(prefix: bytes, kind: str) -> int:
    """How many bytes the beginning of a file decompresses to, up to its end or its first damage."""
    size_bytes = 0
    with suppress(Exception):  # Each library has its own.
        for chunk in _streams(io.BytesIO(prefix), kind):
            size_bytes += len(chunk)
    return size_bytes


def _streams(stream: BinaryIO, kind: str) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` would take a damaged later stream, or padding, for the end of the file."""
    data = stream.read(CHUNK_BYTES)
    while data:
        decompressor = _decompressor(kind)
        while not decompressor.eof:
            if decompressor.needs_input and not (data := data or stream.read(CHUNK_BYTES)):
                raise EOFError("it ends in the middle of a stream")
            yield decompressor.decompress(data, CHUNK_BYTES)
            data = b""
        data = decompressor.unused_data.lstrip(b"\0")
        while not data and (more := stream.read(CHUNK_BYTES)):
            data = more.lstrip(b"\0")


class _GzipDecompressor:
    """One member, behind the interface that the other formats share. zlib-ng checks its CRC and length."""

    def __init__(self) -> None:
        from zlib_ng import zlib_ng

        self._inflater = zlib_ng.decompressobj(wbits=16 + zlib_ng.MAX_WBITS)
        self.needs_input, self.eof, self.unused_data = True, False, b""

    def decompress(self, data: bytes, most_bytes: int) -> bytes:
        plain = self._inflater.decompress(self._inflater.unconsumed_tail + data, most_bytes)
        self.needs_input = len(plain) < most_bytes
        self.eof, self.unused_data = self._inflater.eof, self._inflater.unused_data
        return plain


def _decompressor(kind: str) -> Any:
    if kind == "gzip":
        return _GzipDecompressor()
    library = _library(kind)
    if kind == "zstd":
        window = library.DecompressionParameter.window_log_max  # by default too small for `zstd --long=31`
        return library.ZstdDecompressor(options={window: window.bounds()[1]})
    return library.BZ2Decompressor() if kind == "bz2" else library.LZMADecompressor()


def _library(kind: str) -> ModuleType:
    zstd = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    return import_module({"gzip": "zlib_ng.gzip_ng", "xz": "lzma", "zstd": zstd}.get(kind, kind))
