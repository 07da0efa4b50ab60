"""The default reader."""

import re
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from mapreduce.formats.base.reader import Batch, LineReader
from mapreduce.formats.streams.source import MAX_LINE_CHARS, Source

_Records = list[tuple[int, str]]  # each with the number of its first line


class Lines(LineReader):
    """Each line is a record: (its number in its file, from 1; the line without its end).

    With `record_start`, a record runs from one line that matches it to the next. With `numbers=False`
    the key is None, which spares a large file the pass that counts its lines.
    """

    record_start: re.Pattern[str] | None = None
    numbers = True

    def __init__(self, *, record_start: str | re.Pattern[str] | None = None, numbers: bool = True) -> None:
        self.record_start = None if record_start is None else re.compile(record_start)
        self.numbers = numbers

    @property
    def surveys(self) -> bool:
        return self.numbers

    def batches(self, source: Source) -> Iterator[Batch]:
        source.numbered = self.numbers
        if self.record_start:
            return (self._joined(source, records) for records in _records(source, self.record_start))
        return (self._single(source, first, lines) for first, lines in source.lines())

    def _single(self, source: Source, first: int, lines: list[str]) -> Batch:
        records: Any = enumerate(lines, first) if self.numbers else zip(repeat(None), lines)
        return Batch(records, lambda index: source.quote(first + index, lines[index]), len(lines))

    def _joined(self, source: Source, records: _Records) -> Batch:
        good = []
        for number, text in records:
            if reason := source.undecodable(text):
                source.reject(source.quote(number, text), reason)
            else:
                good.append((number, text))
        keyed: Any = good if self.numbers else [(None, text) for _, text in good]
        return Batch(keyed, lambda index: source.quote(*good[index]))


def _records(source: Source, start: re.Pattern[str]) -> Iterator[_Records]:
    """Those that begin in the split. What comes before the file's first match is a record too."""
    held: list[str] = []
    number, held_chars, at_top = 0, 0, source.split.start == 0

    def hold(lines: list[str]) -> None:
        nonlocal held_chars
        held.extend(lines)
        held_chars += sum(map(len, lines)) + len(lines)
        if held_chars > MAX_LINE_CHARS:
            source.fail(
                f"the record at {source.quote(number, held[0])} is longer than the limit of "
                f"{MAX_LINE_CHARS >> 20} MB. Does record_start={start.pattern!r} fit this file?"
            )

    for first, lines in source.lines(checked=False):
        matches = enumerate(map(start.match, lines))
        starts = [index for index, match in matches if match or (at_top and not index)]
        at_top, records = False, []
        if held:
            hold(lines[: starts[0]] if starts else lines)
        if starts:
            records += [(number, "\n".join(held))] if held else []
            records += [(first + a, "\n".join(lines[a:b])) for a, b in zip(starts, starts[1:], strict=False)]
            held.clear()
            number, held_chars = first + starts[-1], 0
            hold(lines[starts[-1] :])
        yield records
    if held:
        end, size_bytes = source.split.end, source.split.file.size_bytes
        for _, lines in source.elsewhere(end, size_bytes).lines(checked=False) if end < size_bytes else ():
            stop = next((index for index, line in enumerate(lines) if start.match(line)), None)
            hold(lines[:stop])
            if stop is not None:
                break
        yield [(number, "\n".join(held))]
