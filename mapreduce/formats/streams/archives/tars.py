"""The members of a tar archive, in one pass, or in two if it has hard links."""

import tarfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Self, cast

from mapreduce.formats.streams.archives.contents import Contents
from mapreduce.formats.streams.source import Source


def members(source: Source) -> Iterator[tuple[str, IO[bytes]]]:
    contents, hard_links = Contents(source), defaultdict[str, list[str]](list)
    with tarfile.TarFile(fileobj=source.stream(), tarinfo=_Header, ignore_zeros=True) as archive:
        end = 0
        for entry in archive:
            end = archive.offset
            link = entry.linkname if entry.issym() else None
            if entry.isdir() or not (path := contents.add(entry.name, link)):
                continue
            if entry.islnk():
                hard_links[entry.linkname].append(path)
            elif entry.isreg():
                yield path, cast(IO[bytes], archive.extractfile(entry))
            else:
                source.fail(f"{path} is not a regular file.")
        if archive.offset == end:
            raise EOFError("the zeros that end an archive are missing")
        contents.finish()
        for entry in archive:
            for path in hard_links.pop(entry.name, ()):
                yield path, cast(IO[bytes], archive.extractfile(entry))
    for target, paths in hard_links.items():
        source.fail(f"{paths[0]} is a link to {target}, which is not among its files.")


class _Header(tarfile.TarInfo):
    """`tarfile` takes a damaged or truncated header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(f"{error} at byte {archive.offset}") from None
