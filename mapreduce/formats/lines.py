"""`Lines`, the default reader."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, repeat
from typing import TYPE_CHECKING, Any, TypeAlias

from mapreduce.errors import facts_of, located
from mapreduce.formats.base.reader import Batch, LineReader, placed
from mapreduce.formats.streams.source import MAX_LINE_CHARS, Source

if TYPE_CHECKING:
    from mapreduce.core.leaves.evaluator import LineRecords

_Records = list[tuple[int, str]]  # each with the number of its first line
_Lines: TypeAlias = "list[str] | LineRecords"
_Runs: TypeAlias = "Iterable[tuple[int, LineRecords | str]]"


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
        runs = source.viewed_runs() if source.wants.is_compiled else source.numbered_runs()
        if self.record_start:
            return self._of_several_lines(source, self.record_start, runs)
        return (batch for first, run in runs for batch in self._run(source, first, run))

    def _run(self, source: Source, first: int, run: "LineRecords | str") -> Iterable[Batch]:
        """Return the records of a run of whole lines."""
        if isinstance(run, str):
            return (self._single(source, number, lines) for number, lines in source.lines_of(first, run))
        return [Batch(run, lambda index: self._place(source, first + index, run.line(index)), len(run))]

    def _single(self, source: Source, first: int, lines: list[str]) -> Batch:
        """Return a batch that has a record for each line."""
        records: Any = enumerate(lines, first) if self.numbers else zip(repeat(None), lines)
        return Batch(
            records, place=lambda index: self._place(source, first + index, lines[index]), length=len(lines)
        )

    def _place(self, source: Source, number: int, line: str) -> str:
        """Return a line's place, with its key. In an uncounted split, only the place has its number."""
        place = source.quote(number, line)
        return located(place, place, key=facts_of(place)["line"]) if source.is_uncounted else place

    def _of_several_lines(self, source: Source, start: re.Pattern[str], runs: _Runs) -> Iterator[Batch]:
        """Yield the records that begin in the split, each at a line that `start` matches.

        The lines before the file's first match are a record too. Those before a later split's first match
        belong to a record of an earlier split.
        """
        last: _OpenRecord | None = None
        at_top = source.split.start == 0
        for first, lines in _as_lines(source, runs):
            starts = _matching(lines, start)
            if at_top and starts[:1] != [0]:
                starts.insert(0, 0)
            at_top = False
            if last:
                last.extend(_texts(lines, 0, starts[0] if starts else len(lines)))
            if starts:
                if last:
                    yield self._joined(source, [last.finished()])
                yield self._between(source, first, lines, starts)
                last = _OpenRecord(source, start, first + starts[-1], _texts(lines, starts[-1], len(lines)))
        if last:
            # The split's last record may go on past the split's end.
            for beyond in _lines_beyond(source, start):
                last.extend(beyond)
            yield self._joined(source, [last.finished()])

    def _between(self, source: Source, first: int, lines: _Lines, starts: list[int]) -> Batch:
        """Return a batch of the records from each of these indices to the next."""
        if isinstance(lines, list):
            records = [(first + begin, "\n".join(lines[begin:end])) for begin, end in pairwise(starts)]
            return self._joined(source, records)
        joined = lines.joined(starts)
        return Batch(
            joined, lambda index: source.quote(first + starts[index], joined.line(index)), len(joined)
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


def _as_lines(source: Source, runs: _Runs) -> Iterator[tuple[int, _Lines]]:
    """Cut each run into lines. Those that cannot be decoded stay, to be rejected with their records."""
    for first, run in runs:
        if isinstance(run, str):
            yield from source.lines_of(first, run, checked=False)
        else:
            yield first, run


def _matching(lines: _Lines, start: re.Pattern[str]) -> list[int]:
    """Return the index of each line that begins a record."""
    if isinstance(lines, list):
        return [index for index, match in enumerate(map(start.match, lines)) if match]
    return lines.matching(start)


def _texts(lines: _Lines, begin: int, end: int) -> list[str]:
    return lines[begin:end] if isinstance(lines, list) else list(map(lines.line, range(begin, end)))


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
