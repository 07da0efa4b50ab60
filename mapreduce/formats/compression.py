"""Compression, chosen by a file's extension."""

import re
import sys
from typing import BinaryIO, cast

EXTENSIONS = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}


def compression_of(name: str) -> str | None:
    if "://" in name:
        name = re.split(r"::(?![\da-fA-F:]*])", name)[0]  # before its archive; [::1] is a host
    names = (name, re.split("[?#]", name)[0]) if name.startswith(("http://", "https://")) else (name,)
    found = (
        kind for kind, extension in EXTENSIONS.items() for name in names if name.lower().endswith(extension)
    )
    return next(found, None)


def wrap(stream: BinaryIO, kind: str, mode: str) -> BinaryIO:
    """Closing the result leaves `stream` open."""
    if kind == "gzip":
        import gzip

        # No name and no time in the header, so that the same data gives the same bytes.
        return cast(BinaryIO, gzip.GzipFile("", mode, compresslevel=6, fileobj=stream, mtime=0))
    if kind == "bz2":
        import bz2

        return cast(BinaryIO, bz2.open(stream, mode))
    if kind == "xz":
        import lzma

        return cast(BinaryIO, lzma.open(stream, mode))
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    if mode == "rb":
        return cast(BinaryIO, zstd.open(stream))
    return cast(BinaryIO, zstd.open(stream, "wb", options={zstd.CompressionParameter.checksum_flag: 1}))
