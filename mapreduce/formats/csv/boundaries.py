"""Where CSV records end, exactly as `csv.reader` has it, without parsing them.

A line end ends a record unless it is inside a quoted cell, and only a run of quotes of odd length changes
that. At the start of a cell such a run flips it: it opens the cell, or closes one that ended in a delimiter.
Anywhere else it leaves us outside, whatever came before: it closes a cell, or is the inch in `5" nail`.
So the last few characters of a text nearly always tell how it ends.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mapreduce.core.leaves.text import count_line_feeds
from mapreduce.formats.streams.source import MAX_LINE_CHARS, Source

QUOTE_HINT = "If quotes are plain text in this file, use Csv(quote=None)."
_TAIL_CHARS = 512
_MARKS = re.compile(r'"+|\r\n?|\n')
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)")


class Dialect(NamedTuple):
    delimiter: str
    spaced: bool = False  # spaces around cells are layout, so a quote that follows them opens a cell
    quoted: bool = True  # if False, a quote is a character like any other
    doubted: bool = False  # quotes are obeyed only where they cannot well be text

    def unspaced(self, text: str) -> str:
        """A text with the same record ends, in which no space stands between a cell's start and its quote."""
        if not self.quoted:
            return text.replace('"', "\x80")
        if not self.spaced:
            return text
        layout = f'(?<![^{re.escape(self.delimiter)}\r\n]) +"'
        return re.sub(layout, lambda match: '"'.rjust(len(match[0]), self.delimiter), text)


class Survey(NamedTuple):
    """What a split's lines would mean if they began outside a quoted cell, and if they began inside one."""

    start: int
    lines: int
    ends_inside: tuple[bool, bool]
    resumes: tuple[int, int] | None  # from inside: the byte at which a record begins, and the lines before it


def ends_inside(text: str, dialect: Dialect) -> tuple[bool, bool]:
    """Of whole lines: if they begin outside a quoted cell, and if they begin inside one."""
    text, flips = dialect.unspaced(text), 0
    for part in (text[-_TAIL_CHARS:], text) if '"' in text else ():
        backwards = part.replace('""', "")[::-1]
        if last_close := re.search(f'"[^{re.escape(dialect.delimiter)}\r\n]', backwards):
            inside = backwards.count('"', 0, last_close.start()) % 2 == 1
            return inside, inside
        flips = backwards.count('"')
    return flips % 2 == 1, flips % 2 == 0


def record_ends(text: str, dialect: Dialect, *, inside: bool = False) -> Iterator[int]:
    if inside and ('"' not in text or '"' not in text.replace('""', "")):
        return
    text, before_cell = dialect.unspaced(text), f"{dialect.delimiter}\r\n"
    for mark in _MARKS.finditer(text):
        if mark[0][0] != '"':
            if not inside:
                yield mark.end()
        elif len(mark[0]) % 2:
            inside = not inside and (not mark.start() or text[mark.start() - 1] in before_cell)


def count_lines(text: str) -> int:
    return count_line_feeds(text) + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def ended_lines(source: Source) -> Iterator[str]:
    return (line[0] for text in source.runs(translate=False) for line in _LINE.finditer(text))


def whole_records(source: Source, dialect: Dialect, first_line: int) -> Iterator[tuple[int, str]]:
    """The split's text from `first_line` on, in pieces of whole records, each with its line number."""
    number, held, held_chars = source.split.first_line, list[str](), 0
    for text in source.runs(translate=False):
        if number < first_line:
            above = [line.end() for line in islice(_LINE.finditer(text), first_line - number)]
            number, text = number + len(above), text[above[-1] :]
        inside = ends_inside(text, dialect)[bool(held)]
        end = next(record_ends(text, dialect, inside=bool(held)), 0) if inside else len(text)
        if end:
            records = "".join([*held, text[:end]])
            held, held_chars = [], 0
            yield number, records
            number += count_lines(records)
        if inside:
            held.append(text[end:])
            held_chars += len(text) - end
            if held_chars > MAX_LINE_CHARS:
                break
    if held:
        end = max(record_ends(held[0], dialect), default=0)
        yield number, held[0][:end]
        place = source.quote(number + count_lines(held[0][:end]), re.split("[\r\n]", held[0][end:])[0])
        within = f" within the limit of {MAX_LINE_CHARS >> 20} MB" if held_chars > MAX_LINE_CHARS else ""
        source.fail(f"a quote is opened and never closed{within}, in the row at {place}\n{QUOTE_HINT}")


def survey(source: Source, dialect: Dialect, first_line: int) -> Survey:
    source.encoding = "latin-1"  # a character for each byte
    whole = source.elsewhere(0, source.split.file.size_bytes)
    head_bytes = sum(map(len, islice(ended_lines(whole), first_line - 1)))
    position = start = source.line_range[0]
    lines, inside, resumes = 0, (False, True), None
    for text in source.runs(translate=False):
        if (above := head_bytes - position) > 0:  # a quote in a title opens no cell
            text = text[:above].replace('"', " ") + text[above:]
        if position == 0 and text.startswith("\xef\xbb\xbf"):
            position, text = 3, text[3:]
        if resumes is None and (end := next(record_ends(text, dialect, inside=True), 0)):
            resumes = position + end, lines + count_lines(text[:end])
        if resumes and source.split.end == source.split.file.size_bytes:
            break  # no split follows that would need the rest
        outcomes = ends_inside(text, dialect)
        inside = outcomes[inside[0]], outcomes[inside[1]]
        position, lines = position + len(text), lines + count_lines(text)
    return Survey(start, lines, inside, resumes)


def record_starts(surveys: list[Survey], size_bytes: int) -> list[tuple[int, int]]:
    """For each split, the byte and the line at which the first record from its start on begins."""
    starts: list[tuple[int, int]] = []
    number, inside = 1, False
    for count, found in enumerate(surveys, 1):
        if resumes := found.resumes if inside else (found.start, 0):
            # Also for the splits before this one that lie wholly inside a cell, and so are left empty.
            starts += [(min(resumes[0], size_bytes), number + resumes[1])] * (count - len(starts))
        number, inside = number + found.lines, found.ends_inside[inside]
    return starts + [(size_bytes, number)] * (len(surveys) - len(starts))
