"""Recognises, reads and writes compressed files. The kinds of compression are the keys of `EXTENSIONS`."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any, BinaryIO, cast

CHUNK_BYTES = 1 << 15
PLAIN_BYTES = 1 << 18  # the most that one call decompresses to. Each call copies the window of 32 kB.
GZIP_LEVEL = 4  # 10 to 50 % faster than the usual 6 on text and JSON, for at most 3 % more bytes
EXTENSIONS = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}
_NAMES = re.compile(r"\.(?:(?P<gzip>[bt]?gz)|(?P<bz2>t?bz2)|(?P<xz>t?xz)|(?P<zstd>t?zst))\Z", re.IGNORECASE)
_SIGNATURES = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08[\0-\x1f])|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # pzstd begins with a skippable frame.
)


def kind_by_name(name: str, extensions: re.Pattern[str]) -> str | None:
    """Return the name of the group in `extensions` that matches the end of a path or URL, or None."""
    if name.startswith(("zip://", "tar://", "libarchive://")):
        name = name.partition("::")[0]  # What follows is the archive that the file is in.
    match = extensions.search(name)
    if not match and name.startswith(("http://", "https://")):
        match = extensions.search(re.split("[?#]", name)[0])
    return match.lastgroup if match else None


def compression_of(name: str) -> str | None:
    """Return the compression that a file's name promises, or None. No more is known before it is opened."""
    return kind_by_name(name, _NAMES)


def compression_in(head: bytes) -> str | None:
    """Return the compression that a file's first bytes show, or None if they show none."""
    match = _SIGNATURES.match(head)
    return match.lastgroup if match else None


def compressing(stream: BinaryIO, kind: str) -> BinaryIO:
    """Return a stream that compresses into `stream`. Closing it leaves `stream` open."""
    library = _library(kind)
    if kind == "gzip":
        # The header gets no name and no time, so that the same data gives the same bytes.
        return cast(BinaryIO, library.GzipFile("", "wb", compresslevel=GZIP_LEVEL, fileobj=stream, mtime=0))
    settings = {"options": {library.CompressionParameter.checksum_flag: 1}} if kind == "zstd" else {}
    return cast(BinaryIO, library.open(stream, "wb", **settings))


def decompressed(stream: BinaryIO, kind: str) -> Iterator[bytes]:
    """Yield the decompressed bytes of a whole file, in chunks.

    It raises unless every byte is part of a whole stream, or is a zero that pads one. Each chunk waits for
    the next, so that whoever has read the last byte has had the checksum verified.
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
    """Return how many bytes the beginning of a file decompresses to, up to its end or its first damage."""
    size_bytes = 0
    with suppress(Exception):  # Each library has its own exception.
        for chunk in _streams(io.BytesIO(prefix), kind):
            size_bytes += len(chunk)
    return size_bytes


def _streams(stream: BinaryIO, kind: str) -> Iterator[bytes]:
    """Yield the decompressed chunks, some of them empty, of every stream that was joined into a file.

    `bz2.open` and `lzma.open` would take a damaged later stream, or padding, for the end of the file.
    """
    data = stream.read(CHUNK_BYTES)
    while data:
        decompressor = decompressor_of(kind)
        while not decompressor.eof:
            if decompressor.needs_input and not data:
                data = stream.read(CHUNK_BYTES)
                if not data:
                    raise EOFError("it ends in the middle of a stream")
            yield decompressor.decompress(data, PLAIN_BYTES)
            data = b""
        data = decompressor.unused_data.lstrip(b"\0")
        while not data and (more := stream.read(CHUNK_BYTES)):
            data = more.lstrip(b"\0")


class _GzipDecompressor:
    """Decompresses one gzip member, with the interface of `BZ2Decompressor`. zlib-ng checks its CRC."""

    def __init__(self) -> None:
        from zlib_ng import zlib_ng

        self._inflater = zlib_ng.decompressobj(wbits=16 + zlib_ng.MAX_WBITS)
        self.needs_input = True
        self.eof = False
        self.unused_data = b""

    def decompress(self, data: bytes, most_bytes: int) -> bytes:
        plain = self._inflater.decompress(self._inflater.unconsumed_tail + data, most_bytes)
        self.needs_input = len(plain) < most_bytes
        self.eof, self.unused_data = self._inflater.eof, self._inflater.unused_data
        return plain


def decompressor_of(kind: str) -> Any:
    """Return what decompresses one stream, with the interface of `BZ2Decompressor`."""
    if kind == "gzip":
        return _GzipDecompressor()
    library = _library(kind)
    if kind == "zstd":
        window = library.DecompressionParameter.window_log_max  # Its default would refuse `zstd --long=31`.
        return library.ZstdDecompressor(options={window: window.bounds()[1]})
    return library.BZ2Decompressor() if kind == "bz2" else library.LZMADecompressor()


def _library(kind: str) -> ModuleType:
    zstd = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    return import_module({"gzip": "zlib_ng.gzip_ng", "xz": "lzma", "zstd": zstd}.get(kind, kind))
