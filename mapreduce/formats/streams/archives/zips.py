"""The members of a zip archive that begin in a split."""

import os
import stat
import zipfile
from collections.abc import Iterator
from typing import IO

from mapreduce.formats.streams.archives.contents import Contents
from mapreduce.formats.streams.source import Source

_MEMBER, _DIRECTORY_ENTRY = b"PK\x03\x04", b"PK\x01\x02"
_ENCRYPTED = 1  # among a member's flags


def members(source: Source) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the path and the content of each member that begins in the split and is to be read."""
    contents = Contents(source)
    with zipfile.ZipFile(source.stored) as archive:
        entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
        # `zipfile` sees only the last of two joined archives, and lets a damaged length swallow entries.
        joined = source.head.startswith(_MEMBER) and (not entries or entries[0].header_offset > 0)
        if joined or any(_DIRECTORY_ENTRY in entry.comment for entry in entries):
            raise zipfile.BadZipFile("its directory does not list all its members")
        for entry in entries:
            if entry.is_dir() and not entry.file_size:
                continue
            if entry.flag_bits & _ENCRYPTED:
                source.fail("it is encrypted. Unpack it first.")
            link = os.fsdecode(archive.read(entry)) if stat.S_ISLNK(entry.external_attr >> 16) else None
            path = contents.add(entry.filename.replace("\\", "/"), link)  # PowerShell writes backslashes.
            if not 0 <= entry.header_offset < source.split.file.size_bytes:
                raise zipfile.BadZipFile(f"{entry.filename} lies outside it")
            if path and source.split.start <= entry.header_offset < source.split.end:
                source.advance(entry.compress_size)
                yield path, archive.open(entry)
    contents.finish()
