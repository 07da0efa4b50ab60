"""The default reader."""

from collections.abc import Iterator

from mapreduce.formats.reader import Batch, LineReader
from mapreduce.formats.source import Source, quote_line


class Lines(LineReader):
    """Each line is a record: (its number in its file, from 1; the line without its end)."""

    def batches(self, source: Source) -> Iterator[Batch]:
        return (_numbered(first, lines) for first, lines in source.lines())


def _numbered(first: int, lines: list[str]) -> Batch:
    return Batch(enumerate(lines, first), lambda index: quote_line(first + index, lines[index]))
