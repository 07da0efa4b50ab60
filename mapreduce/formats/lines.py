"""`Lines`, the default reader."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, repeat
from typing import TYPE_CHECKING, Any

from mapreduce.formats.base.reader import Batch, LineReader, placed
from mapreduce.formats.streams.source import MAX_LINE_CHARS, Source

if TYPE_CHECKING:
    from mapreduce.core.leaves.evaluator import LineRecords

_Records = list[tuple[int, str]]  # each with the number of its first line


class Lines(LineReader):
    """Reads each line as a record: (its number in its file, from 1; the line without its end).

    With `record_start`, a record runs from one line that matches it to the next. With `numbers=False` the key
    is None, which spares a large file the pass that counts its lines.
    """

    record_start: re.Pattern[str] | None = None
    numbers = True

    def __init__(self, *, record_start: str | re.Pattern[str] | None = None, numbers: bool = True) -> None:
        self.record_start = None if record_start is None else re.compile(record_start)
        self.numbers = numbers

    @property
    def surveys(self) -> bool:
        """Whether a divided file's lines are counted first, so that each split can number its own."""
        return self.numbers

    def batches(self, source: Source) -> Iterator[Batch]:
        source.numbered = self.numbers
        if self.record_start:
            return (self._joined(source, records) for records in _records(source, self.record_start))
        runs = source.viewed_runs() if source.wants.is_compiled else source.numbered_runs()
        return (batch for first, run in runs for batch in self._run(source, first, run))

    def _run(self, source: Source, first: int, run: "LineRecords | str") -> Iterable[Batch]:
        """Return the records of a run of whole lines."""
        if isinstance(run, str):
            return (self._single(source, number, lines) for number, lines in source.lines_of(first, run))
        return [Batch(run, lambda index: source.quote(first + index, run.line(index)), len(run))]

    def _single(self, source: Source, first: int, lines: list[str]) -> Batch:
        """Return a batch that has a record for each line."""
        records: Any = enumerate(lines, first) if self.numbers else zip(repeat(None), lines)
        return Batch(
            records, place=lambda index: source.quote(first + index, lines[index]), length=len(lines)
        )

    def _joined(self, source: Source, records: _Records) -> Batch:
        """Return a batch of records of several lines, less those that cannot be decoded and are rejected."""
        good = []
        for number, text in records:
            if reason := source.undecodable(text):
                source.reject(source.quote(number, text), reason)
            else:
                good.append((number, text))
        keyed: Any = good if self.numbers else [(None, text) for _, text in good]
        return placed(source, keyed, good)


class _OpenRecord:
    """Holds the lines of a record whose end has not been read yet."""

    def __init__(self, source: Source, start: re.Pattern[str], number: int, lines: list[str]) -> None:
        self._source = source
        self._start = start
        self._number = number
        self._lines: list[str] = []
        self._chars = 0
        self.extend(lines)

    def extend(self, lines: list[str]) -> None:
        """Add lines to it. Fail the job if that makes it too long."""
        self._lines += lines
        self._chars += sum(map(len, lines)) + len(lines)
        if self._chars > MAX_LINE_CHARS:
            self._source.fail(
                f"the record at {self._source.quote(self._number, self._lines[0])} is longer than the limit "
                f"of {MAX_LINE_CHARS >> 20} MB. Does record_start={self._start.pattern!r} fit this file?"
            )

    def finished(self) -> tuple[int, str]:
        """Return the number of its first line, and its text."""
        return self._number, "\n".join(self._lines)


def _records(source: Source, start: re.Pattern[str]) -> Iterator[_Records]:
    """Yield the records that begin in the split, each at a line that `start` matches.

    The lines before the file's first match are a record too. Those before a later split's first match belong
    to a record of an earlier split.
    """
    last: _OpenRecord | None = None
    at_top = source.split.start == 0
    for first, lines in source.lines(checked=False):
        matches = enumerate(map(start.match, lines))
        starts = [index for index, match in matches if match or (at_top and index == 0)]
        at_top = False
        records: _Records = []
        if last:
            last.extend(lines[: starts[0]] if starts else lines)
        if starts:
            if last:
                records.append(last.finished())
            records += [(first + begin, "\n".join(lines[begin:end])) for begin, end in pairwise(starts)]
            last = _OpenRecord(source, start, first + starts[-1], lines[starts[-1] :])
        yield records
    if last:
        # The split's last record may go on past the split's end.
        for lines in _lines_beyond(source, start):
            last.extend(lines)
        yield [last.finished()]


def _lines_beyond(source: Source, start: re.Pattern[str]) -> Iterator[list[str]]:
    """Yield the lines that follow the split, up to the first that `start` matches."""
    end, size_bytes = source.split.end, source.split.file.size_bytes
    if end >= size_bytes:
        return
    for _, lines in source.elsewhere(end, size_bytes).lines(checked=False):
        for index, line in enumerate(lines):
            if start.match(line):
                yield lines[:index]
                return
        yield lines
