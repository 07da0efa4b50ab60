"""Tar and zip archives, each of which stands for its members as a folder does for its files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mapreduce.formats.streams.compression import kind_by_name
from mapreduce.formats.streams.source import Source

# An archive is known by its name alone, since a workbook or a NumPy file is a zip archive too.
_NAMES = re.compile(r"\.(?:(?P<zip>zip)|(?P<tar>tar|(?:t|tar\.)(?:gz|bz2|xz|zst)))\Z", re.IGNORECASE)


def archive_of(name: str) -> str | None:
    """Return "tar" or "zip" if a file's name is that of such an archive."""
    return kind_by_name(name, _NAMES)


def files_in(source: Source) -> Iterator[Source]:
    """Yield the file itself, or else the members of an archive. Each is closed when the next is taken."""
    kind = archive_of(source.name)
    if not kind:
        yield source
        return
    for member in _members(source, kind):
        with member.stored:
            yield from files_in(member)


def _members(source: Source, kind: str) -> Iterator[Source]:
    """Yield a source for each member of an archive. Fail the job if the archive is damaged."""
    from mapreduce.formats.streams.archives import tars, zips

    members = tars.members if kind == "tar" else zips.members
    with refusing_damage(source, kind):
        for name, content in members(source):
            with content:
                yield source.member(name, content)


@contextmanager
def refusing_damage(source: Source, kind: str) -> Iterator[None]:
    """Fail the job for any error in reading an archive of this kind."""
    try:
        yield
    except Exception as error:  # Each decompressor has its own exception.
        if isinstance(error, OSError) and error.errno:
            raise  # The system has failed, as with a full scratch disk, and the archive is not at fault.
        source.fail(f"it is cut short, damaged or not a {kind} archive that can be read ({error}).")
