"""The members of a tar archive, in one pass, or in two if it has hard links."""

import tarfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Self, cast

from mapreduce.formats.streams.archives.contents import Contents
from mapreduce.formats.streams.source import Source


def members(source: Source) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the path and the content of each member that is to be read. Hard links come last."""
    contents = Contents(source)
    hard_links: defaultdict[str, list[str]] = defaultdict(list)  # by their target
    with tarfile.TarFile(fileobj=source.stream(), tarinfo=_Header, ignore_zeros=True) as archive:
        end = 0  # the byte at which the last member ends
        for entry in archive:
            end = archive.offset
            if entry.isdir():
                continue
            path = contents.add(entry.name, link=entry.linkname if entry.issym() else None)
            if not path:
                continue
            if entry.islnk():
                hard_links[entry.linkname].append(path)
            elif entry.isreg():
                yield path, cast(IO[bytes], archive.extractfile(entry))
            else:
                source.fail(f"{path} is not a regular file.")
        # The closing blocks of zeros would have moved the offset past the last member.
        if archive.offset == end:
            raise EOFError("the zeros that end an archive are missing")
        contents.finish()
        # A hard link has no content of its own, so a second pass reads its target under the link's path.
        for entry in archive:
            for path in hard_links.pop(entry.name, ()):
                yield path, cast(IO[bytes], archive.extractfile(entry))
    if hard_links:
        target, paths = next(iter(hard_links.items()))
        source.fail(f"{paths[0]} is a link to {target}, which is not among its files.")


class _Header(tarfile.TarInfo):
    """Raises for a damaged or truncated header, which `tarfile` would take for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(f"{error} at byte {archive.offset}") from None
