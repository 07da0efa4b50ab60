"""A split of a file, and the `Source` from which a reader takes its bytes, text or lines."""

import codecs
import io
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, BinaryIO, NoReturn

from msgspec import Struct
from msgspec.structs import replace

from framework.errors import TaskError
from framework.executor.spills import Spills
from framework.executor.spools import Spool
from mapreduce.core.leaves.text import count_line_feeds
from mapreduce.errors import in_file, located
from mapreduce.formats.streams.binary import HEAD_BYTES, why_not_text
from mapreduce.formats.streams.chunked import Chunked
from mapreduce.formats.streams.compression import compression_in, compression_of, decompressed
from mapreduce.formats.streams.runs import TEXT, UTF_8, count_line_ends, in_runs, whole_line_ends
from mapreduce.formats.streams.wants import Wants
from mapreduce.storage.inputs import InputFile

if TYPE_CHECKING:
    from mapreduce.core.leaves.evaluator import LineRecords

CHUNK_BYTES = 1 << 15  # so that the records made from one stay in the processor's cache
LARGE_CHUNK_BYTES = 1 << 19  # for a reader that makes no objects of a whole chunk at once
MAX_LINE_CHARS = 64 << 20
SPOOL_BYTES = 8 << 20
_QUOTED_CHARS = 200  # of a line, in an error
_LINE_END = re.compile(rb"\r\n?|\n")
# This stands for bytes that cannot be decoded, so that only their record is bad. No good input gives it.
_UNDECODABLE = "\udfff"
codecs.register_error("mapreduce.mark", lambda error: (_UNDECODABLE, error.end))


class Split(Struct, frozen=True):
    """Stands for the records of a file that begin in a range of its bytes."""

    file: InputFile
    start: int
    end: int
    first_line: int = 1  # the number of its first line, once a survey has found it
    plain_bytes: int = 0  # the decompressed size, as a survey estimates it, if tasks share a compressed file

    @property
    def whole(self) -> bool:
        return self.start == 0 and self.end == self.file.size_bytes

    def __str__(self) -> str:
        return self.file.name if self.whole else f"{self.file.name} bytes {self.start} to {self.end}"


def cuts_at_line_ends(encoding: str) -> bool:
    """Return whether a line end can be found in text of this encoding from any byte on."""
    return bool(re.match(r"utf-8|ascii|iso8859|cp125|cp437|cp85|mac-|koi8", codecs.lookup(encoding).name))


@dataclass(eq=False)
class Source:
    """Gives a reader one split of an open file, and takes its reports of bad records and of faults.

    Each way to read builds on the one before: `stored_chunks` gives bytes as they are stored, `chunks` the
    decompressed bytes of the split's lines, `texts` their text, `runs` that text cut at line ends, and
    `lines` the lines. A reader of binary files takes `stream` instead.
    """

    split: Split
    stored: BinaryIO  # the whole file as it is stored, seekable
    encoding: str
    errors: str
    advance: Callable[[int], None]  # tells the progress display how many stored bytes are taken up next
    _reject: Callable[[str, str], None]  # takes a bad record's place and the reason, and raises or skips it
    stats: Counter[str] = field(default_factory=Counter)
    spills: Spills = field(default_factory=Spills)
    integer_columns: tuple[str, ...] = ()  # the columns of the input's partition folders that hold integers
    local_path: Callable[[], Path] = (
        Path  # gives the file's path on this machine, having copied it if need be
    )

    def __post_init__(self) -> None:
        self.path = self.split.file.name
        # Its extension tells the format. For a member, it is the path within the archive.
        self.name = self.path
        self.numbered = True  # False if no survey has counted the lines before the split
        self.has_gathered = False  # whether the reader has put good rows into a table, even one not yet full
        self.chunk_bytes = CHUNK_BYTES
        self.wants = Wants()
        self.is_uncounted = False  # Its lines are numbered from 1, and an error must count those before them.
        self._reported = 0  # the byte up to which `advance` has been told

    def elsewhere(self, start: int, end: int) -> "Source":
        """Return a source for another range of the file. Reading it does not count as progress."""
        other = self._beside(Split(self.split.file, start, end), self.stored)
        other.name, other.head, other.compression = self.name, self.head, self.compression
        return other

    def member(self, name: str, content: IO[bytes]) -> "Source":
        """Return a source for a member of this archive. The caller closes its `stored`."""
        member = self.spooled(content, f"{self.path}/{name}")
        member.name = name
        return member

    def spooled(self, content: IO[bytes], path: str) -> "Source":
        """Copy the rest of a stream to a spool, and return its source. The caller closes its `stored`."""
        with Spool(self.spills, "input", SPOOL_BYTES) as spool:
            shutil.copyfileobj(content, spool)
            size_bytes = spool.tell()
            file = InputFile(path, path, size_bytes, None)
            other = self._beside(Split(file, start=0, end=size_bytes), spool.reader())
        other.name = ""  # The content may be decompressed already, whatever its path ends in.
        return other

    def _beside(self, split: Split, stored: BinaryIO) -> "Source":
        """Return a source with the options of this one, which reports no progress."""
        return Source(
            split,
            stored,
            encoding=self.encoding,
            errors=self.errors,
            advance=lambda _: None,
            _reject=self._reject,
            stats=self.stats,
            spills=self.spills,
            integer_columns=self.integer_columns,
        )

    @cached_property
    def head(self) -> bytes:
        """The file's first bytes, as they are stored."""
        self.stored.seek(0)
        return self.stored.read(min(HEAD_BYTES, self.split.file.size_bytes))

    @cached_property
    def compression(self) -> str | None:
        """The kind of the file's compression, if any.

        The name counts as well as the first bytes, so that damage to those is reported as damage.
        """
        return compression_in(self.head) or compression_of(self.name)

    def quote(self, number: int, text: str) -> str:
        """Return the place of a line for an error: its number and its beginning."""
        record = text.replace(_UNDECODABLE, "\ufffd")
        shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in record[:_QUOTED_CHARS])
        if len(record) > _QUOTED_CHARS:
            shown += "..."
        if self.numbered or not self.split.start:
            number += self._uncounted_lines
            return located(f'line {number}: "{shown}"', line=number, record=record)
        return located(f'line {number} from byte {self.line_range[0]}: "{shown}"', line=None, record=record)

    def reject(self, place: str, reason: str) -> None:
        """Report a bad record at a place such as `line 3`. This returns only if the job may skip it."""
        self._reject(in_file(self.path, place, follows_good=self.has_gathered), reason)

    def fail(self, reason: str) -> NoReturn:
        """Fail the job for a fault of the whole file, which cannot be skipped."""
        raise TaskError(located(f"Job failed reading {self.path}: {reason}", path=self.path))

    def require_text(self, head: bytes) -> None:
        """Fail the job if these first bytes of the file are not text."""
        if reason := why_not_text(head, self.encoding):
            self.fail(reason)

    def stream(self) -> BinaryIO:
        """Return the whole file as it was at submission, decompressed and seekable."""
        if kind := self.compression:
            return io.BufferedReader(Chunked(lambda _: self._decompressed(kind)))
        return self._as_stored()

    def _as_stored(self) -> BinaryIO:
        size_bytes = self.split.file.size_bytes
        return io.BufferedReader(Chunked(lambda start: self.stored_chunks(start, size_bytes), size_bytes))

    def _decompressed(self, kind: str) -> Iterator[bytes]:
        try:
            yield from decompressed(self._as_stored(), kind)
        except Exception as error:  # Each library has its own exception.
            self.fail(f"it is cut short, damaged or not {kind} ({error}).")

    def stored_chunks(self, start: int, end: int) -> Iterator[bytes]:
        """Yield a range of the file's bytes as they are stored, and report them as progress."""
        while start < end:
            self.stored.seek(start)
            chunk = self.stored.read(min(self.chunk_bytes, end - start))
            if not chunk:
                self.fail("it has become shorter while the job ran.")
            start += len(chunk)
            if start > self._reported:  # Bytes that a reader has gone back for are no progress.
                self._reported = start
                self.advance(len(chunk))
            yield chunk

    def line_start(self, position: int) -> int:
        """Return the byte at which the first line from `position` on begins."""
        if position == 0:
            return 0
        # The search starts a byte early, in case a line begins exactly at `position`.
        offset = position - 1
        self.stored.seek(offset)
        step = 1 << 10
        while chunk := self.stored.read(step):
            if match := _LINE_END.search(chunk):
                start = offset + match.end()
                if match.end() == len(chunk) and match[0] == b"\r" and self.stored.read(1) == b"\n":
                    start += 1  # The chunk has ended between a CR and its LF.
                return start
            offset, step = offset + len(chunk), min(step * 4, CHUNK_BYTES)
            if offset - position > 4 * MAX_LINE_CHARS:
                self._too_long(f"the line at byte {position}")
        return offset

    @cached_property
    def line_range(self) -> tuple[int, int]:
        """The bytes of the lines that begin in the split. The last may reach past the size at submission."""
        return self.line_start(self.split.start), self.line_start(self.split.end)

    def chunks(self) -> Iterator[bytes]:
        """Return the decompressed bytes of the split's lines, in pieces of any length."""
        if not self.compression and cuts_at_line_ends(self.encoding):
            self.require_text(self.head)
            start, end = self.line_range
            return self.stored_chunks(start, end)
        # A compressed file, or one in an encoding such as UTF-16, can only be read from its start.
        stream = self.stream()
        first = stream.read(max(CHUNK_BYTES, HEAD_BYTES))
        self.require_text(first)
        return chain([first], iter(lambda: stream.read(CHUNK_BYTES), b""))

    def texts(self, *, translate: bool = True) -> Iterator[str]:
        """Yield the split's text in pieces. With `translate`, every line end becomes LF.

        Bytes that cannot be decoded leave a mark in the text, which `undecodable` finds.
        """
        decoder = self._decoder(translate=translate)
        at_start = self.split.start == 0
        try:
            for chunk in self.chunks():
                if text := decoder.decode(chunk):
                    yield text.removeprefix("\ufeff") if at_start else text
                    at_start = False
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            self.fail(f"it is not {self.encoding} ({error}). Set encoding= to the file's encoding.")

    def _decoder(self, *, translate: bool) -> io.IncrementalNewlineDecoder:
        encoding = "utf-8" if codecs.lookup(self.encoding).name == "utf-8-sig" else self.encoding
        errors = "mapreduce.mark" if self.errors == "strict" else self.errors
        return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate)

    def undecodable(self, text: str) -> str | None:
        """Return the reason to reject this text, if it came from bytes that are not in the encoding."""
        if self.errors != "strict" or _UNDECODABLE not in text:
            return None
        return (
            f"These bytes are not {self.encoding}. Set encoding= to the file's encoding, such as "
            '"cp1252" or "utf-16", or set errors="replace".'
        )

    def runs(self, *, translate: bool = True, which: Callable[[], str] = lambda: "a line") -> Iterator[str]:
        """Yield the split's text in runs of whole lines. Each line has its end, even the file's last.

        `which` names the line after those that were yielded, in case it is too long.
        """
        return in_runs(self.texts(translate=translate), TEXT, MAX_LINE_CHARS, lambda: self._too_long(which()))

    def lines(self, *, checked: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Yield lists of lines without their ends, each list with the number of its first line.

        LF, CRLF and CR end a line. If `checked`, a line that cannot be decoded is rejected.
        """
        for number, text in self.numbered_runs():
            yield from self.lines_of(number, text, checked=checked)

    def numbered_runs(self) -> Iterator[tuple[int, str]]:
        """Yield each of the `runs` with the number of its first line."""
        number = self.split.first_line

        def which() -> str:
            return self._line_called(number)

        for text in self.runs(which=which):
            yield number, text
            number += count_line_feeds(text)

    def viewed_runs(self) -> "Iterator[tuple[int, LineRecords | str]]":
        """Yield the `numbered_runs`, but each that is good UTF-8 as the evaluator's records, with no str."""
        from mapreduce.core.leaves.evaluator import line_records

        if not codecs.lookup(self.encoding).name.startswith("utf-8"):
            yield from self.numbered_runs()
            return
        number, mark = self.split.first_line, b"" if self.split.start else codecs.BOM_UTF8

        def too_long() -> NoReturn:
            self._too_long(self._line_called(number))

        for data in in_runs(whole_line_ends(self.chunks()), UTF_8, MAX_LINE_CHARS, too_long, mark):
            lines = line_records(data, number if self.numbered else None)
            run = lines or self._decoder(translate=True).decode(data, final=True)
            yield number, run
            number += count_line_feeds(run) if isinstance(run, str) else len(run)

    def count_earlier_lines(self) -> None:
        """Give the lines of an uncounted split their numbers in the file. Call it before they are read."""
        self.split = replace(self.split, first_line=1 + self._uncounted_lines)
        self.is_uncounted, self._uncounted_lines = False, 0

    def _line_called(self, number: int) -> str:
        is_known = self.split.start == 0 or self.split.first_line > 1 or self.is_uncounted
        return f"line {number + self._uncounted_lines}" if is_known else "a line"

    @cached_property
    def _uncounted_lines(self) -> int:
        """How many lines come before the split that its `first_line` leaves out."""
        return (
            self.elsewhere(0, self.split.start).count_lines() if self.is_uncounted and self.split.start else 0
        )

    def lines_of(self, first: int, text: str, *, checked: bool = True) -> Iterable[tuple[int, list[str]]]:
        """Cut one of the `numbered_runs` into lines, as `lines` gives them."""
        lines = text.split("\n")
        lines.pop()  # The text ends in a line feed.
        if checked and self.undecodable(text):
            return self._decodable(first, lines)
        return [(first, lines)]

    def _decodable(self, first: int, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Yield the lines between those that cannot be decoded, and reject each of those in its turn."""
        start = 0
        for index, line in enumerate(lines):
            if reason := self.undecodable(line):
                yield first + start, lines[start:index]
                self.reject(self.quote(first + index, line), reason)
                start = index + 1
        yield first + start, lines[start:]

    def count_lines(self) -> int:
        """Return how many line ends the split has."""
        return sum(map(count_line_ends, whole_line_ends(self.chunks())))

    def _too_long(self, which: str) -> NoReturn:
        self.fail(f"{which} is longer than the limit of {MAX_LINE_CHARS >> 20} MB. Is it a text file?")
