"""Tar and zip archives, each of which stands for its members as a folder does for its files."""

import re
from collections.abc import Iterator

from mapreduce.formats.streams.compression import kind_by_name
from mapreduce.formats.streams.source import Source

# By name alone, since a workbook or a NumPy file is a zip archive too.
_NAMES = re.compile(r"\.(?:(?P<zip>zip)|(?P<tar>tar|(?:t|tar\.)(?:gz|bz2|xz|zst)))\Z", re.IGNORECASE)


def archive_of(name: str) -> str | None:
    return kind_by_name(name, _NAMES)


def files_in(source: Source) -> Iterator[Source]:
    """The file itself, or the members of an archive. Each is closed when the next is taken."""
    if not (kind := archive_of(source.name)):
        yield source
        return
    for member in _members(source, kind):
        with member.stored:
            yield from files_in(member)


def _members(source: Source, kind: str) -> Iterator[Source]:
    from mapreduce.formats.streams.archives import tars, zips

    try:
        for name, content in (tars if kind == "tar" else zips).members(source):
            with content:
                yield source.member(name, content)
    except Exception as error:  # each decompressor has its own
        if isinstance(error, OSError) and error.errno:
            raise  # our own disk
        source.fail(f"it is cut short, damaged or not a {kind} archive that can be read ({error}).")
