"""Finds where CSV records end, exactly as `csv.reader` would, without parsing them.

A line end ends a record unless it is inside a quoted cell. Only a run of quotes of odd length can move us
between inside and outside. At the start of a cell such a run flips the state: it opens the cell, or closes
one whose text ended in a delimiter. Anywhere else it leaves us outside, whatever came before: it closes a
cell, or is the inch in `5" nail`. So the last few characters of a text nearly always tell how it ends.

A task cannot tell by itself whether its split begins inside a quoted cell. So `survey` reads each split both
ways, and `record_starts` goes through the surveys in order to choose the right one.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mapreduce.formats.streams.runs import count_line_ends, whole_line_ends
from mapreduce.formats.streams.source import MAX_LINE_CHARS, Source

QUOTE_HINT = "If quotes are plain text in this file, use Csv(quote=None)."
# The end of a text nearly always tells whether it ends inside a quoted cell, so that is tried first.
_TAIL_CHARS = 512  # of a run of lines
_TAIL_BYTES = 1 << 15  # of a split
_UTF_8_MARK = "\xef\xbb\xbf"  # the byte-order mark, read as Latin-1
_MARKS = re.compile(r'"+|\r\n?|\n')
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)")


class Dialect(NamedTuple):
    """Says how the cells of one file are divided and quoted."""

    delimiter: str
    spaced: bool = False  # Spaces around cells are layout, so a quote that follows them opens a cell.
    quoted: bool = True  # If False, a quote is a character like any other.
    doubted: bool = False  # The file may have no quoting, so quotes that could be plain text are refused.

    def unspaced(self, text: str) -> str:
        """Return a text of the same length and record ends, in which every quote follows the usual rules.

        Spaces between a cell's start and its quote become delimiters, and a quote that is plain text becomes
        another character.
        """
        if not self.quoted:
            return text.replace('"', "\x80")
        if not self.spaced:
            return text
        layout = f'(?<![^{re.escape(self.delimiter)}\r\n]) +"'
        return re.sub(layout, lambda match: '"'.rjust(len(match[0]), self.delimiter), text)


class Ending(NamedTuple):
    """Says whether a text ends inside a quoted cell, for each way in which it may begin."""

    from_outside: bool
    from_inside: bool

    def after(self, begins_inside: bool) -> bool:
        """Return whether the text ends inside a quoted cell, given how it begins."""
        return self.from_inside if begins_inside else self.from_outside


_UNCHANGED = Ending(from_outside=False, from_inside=True)  # that of a text with no quotes


class RecordStart(NamedTuple):
    """Says at which byte and line a record begins."""

    position: int
    line: int


class Survey(NamedTuple):
    """Holds what a split's lines mean if they begin outside a quoted cell, and if they begin inside one."""

    start: int  # the byte at which its first line begins
    lines: int
    ends_inside: Ending
    # If the split begins inside a quoted cell, this is where the next record starts, or None if none starts
    # in the split. Its line counts from 0 at `start`.
    resumes: RecordStart | None


def ends_inside(text: str, dialect: Dialect) -> Ending:
    """Return whether a text of whole lines ends inside a quoted cell, for each way in which it may begin."""
    text = dialect.unspaced(text)
    flips = 0
    if '"' in text:
        for part in (text[-_TAIL_CHARS:], text):  # The tail nearly always tells.
            backwards = part.replace('""', "")[::-1]
            # A quote that is not at a cell's start leaves us outside, and each one after it flips that.
            if last_close := re.search(f'"[^{re.escape(dialect.delimiter)}\r\n]', backwards):
                inside = backwards.count('"', 0, last_close.start()) % 2 == 1
                return Ending(from_outside=inside, from_inside=inside)
            flips = backwards.count('"')
    return Ending(from_outside=flips % 2 == 1, from_inside=flips % 2 == 0)


def record_ends(text: str, dialect: Dialect, *, inside: bool = False) -> Iterator[int]:
    """Yield the index after each line end that ends a record. `inside` says how the text begins."""
    if inside and ('"' not in text or '"' not in text.replace('""', "")):
        return  # Nothing closes the cell.
    text, before_cell = dialect.unspaced(text), f"{dialect.delimiter}\r\n"
    for mark in _MARKS.finditer(text):
        if not mark[0].startswith('"'):
            if not inside:
                yield mark.end()
        elif len(mark[0]) % 2:
            starts_cell = mark.start() == 0 or text[mark.start() - 1] in before_cell
            inside = starts_cell and not inside


def ended_lines(source: Source) -> Iterator[str]:
    """Return the split's lines, each with its end as the file has it."""
    return (line[0] for text in source.runs(translate=False) for line in _LINE.finditer(text))


def whole_records(source: Source, dialect: Dialect, first_line: int) -> Iterator[tuple[int, str]]:
    """Yield the split's text from `first_line` on, in pieces of whole records, each with its line number."""
    number = source.split.first_line
    held: list[str] = []  # text that ends inside a quoted cell
    held_chars = 0
    for text in source.runs(translate=False):
        if number < first_line:  # These lines are a title or the header.
            above = [line.end() for line in islice(_LINE.finditer(text), first_line - number)]
            number, text = number + len(above), text[above[-1] :]
        begins_inside = bool(held)
        inside = ends_inside(text, dialect).after(begins_inside)
        # The first record's end is cheap to find and the last one's is not. So if the text ends inside a
        # cell, all that follows its first record is held.
        end = next(record_ends(text, dialect, inside=begins_inside), 0) if inside else len(text)
        if end:
            records = "".join([*held, text[:end]])
            held, held_chars = [], 0
            yield number, records
            number += count_line_ends(records)
        if inside:
            held.append(text[end:])
            held_chars += len(text) - end
            if held_chars > MAX_LINE_CHARS:  # The job fails below, before the rest of the file is held.
                break
    if held:  # A quote was never closed. The records before it are yielded, and then the job fails.
        end = max(record_ends(held[0], dialect), default=0)
        whole, unclosed = held[0][:end], held[0][end:]
        yield number, whole
        place = source.quote(number + count_line_ends(whole), re.split("[\r\n]", unclosed)[0])
        within = f" within the limit of {MAX_LINE_CHARS >> 20} MB" if held_chars > MAX_LINE_CHARS else ""
        source.fail(f"a quote is opened and never closed{within}, in the row at {place}\n{QUOTE_HINT}")


def survey(source: Source, dialect: Dialect, first_line: int) -> Survey:
    """Return the survey of a split, which is read without knowing whether it begins inside a quoted cell.

    The file's rows begin at `first_line`, below any title and header.
    """
    source.encoding = "latin-1"  # This gives a character for each byte, so that lengths count bytes.
    start, end = source.line_range
    lines, has_quotes = 0, False
    for chunk in whole_line_ends(source.chunks()):
        lines += count_line_ends(chunk)
        has_quotes = has_quotes or b'"' in chunk
    if not has_quotes:
        return Survey(start, lines, _UNCHANGED, resumes=None)
    whole = source.elsewhere(0, source.split.file.size_bytes)
    head_bytes = sum(map(len, islice(ended_lines(whole), first_line - 1)))
    ending = _ending_of(source.elsewhere(max(start, end - _TAIL_BYTES), end), head_bytes, dialect)
    if ending.from_inside != ending.from_outside:  # It depends on what comes before the tail.
        ending = _ending_of(source, head_bytes, dialect)
    return Survey(start, lines, ending, _resumption(source, head_bytes, dialect))


def _ending_of(source: Source, head_bytes: int, dialect: Dialect) -> Ending:
    """Return how all of a source's lines end, by following each run of them from both beginnings."""
    ending = _UNCHANGED
    for _, text in _placed_runs(source, head_bytes):
        run = ends_inside(text, dialect)
        ending = Ending(run.after(ending.from_outside), run.after(ending.from_inside))
    return ending


def _resumption(source: Source, head_bytes: int, dialect: Dialect) -> RecordStart | None:
    """Return where the first record starts in a split that begins inside a quoted cell, if any does."""
    lines = 0
    for position, text in _placed_runs(source, head_bytes):
        if end := next(record_ends(text, dialect, inside=True), 0):
            return RecordStart(position + end, line=lines + count_line_ends(text[:end]))
        lines += count_line_ends(text)
    return None


def _placed_runs(source: Source, head_bytes: int) -> Iterator[tuple[int, str]]:
    """Yield each run of lines with its first byte. It has no quote in the title, where that opens no cell."""
    position, _ = source.line_range
    for text in source.runs(translate=False):
        if position < head_bytes:
            above = head_bytes - position
            text = text[:above].replace('"', " ") + text[above:]
        if position == 0 and text.startswith(_UTF_8_MARK):
            position, text = len(_UTF_8_MARK), text.removeprefix(_UTF_8_MARK)
        yield position, text
        position += len(text)


def record_starts(surveys: list[Survey], size_bytes: int) -> list[RecordStart]:
    """Return, for each split of a file, where the first record from its start on begins."""
    starts: list[RecordStart] = []
    number, inside = 1, False
    for count, found in enumerate(surveys, 1):
        first = found.resumes if inside else RecordStart(found.start, line=0)
        if first:
            start = RecordStart(min(first.position, size_bytes), line=number + first.line)
            # Any splits before this one that lie wholly inside a cell start here too, and so are left empty.
            starts += [start] * (count - len(starts))
        number += found.lines
        inside = found.ends_inside.after(inside)
    return starts + [RecordStart(size_bytes, line=number)] * (len(surveys) - len(starts))
