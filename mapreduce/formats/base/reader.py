"""The base classes of readers, and the batches in which they hand records to a task.

When a file is divided among tasks, its reader may need a survey first: `survey` looks at each split, and
`settle` then tells each split what it could not know alone, such as the number of its first line.

A `Source` is one open split. It gives the split's bytes or text, and is told of bad records. A place is the
words that locate a record in an error.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from itertools import islice
from operator import length_hint
from typing import Any, BinaryIO, NamedTuple, TypeVar

from msgspec.structs import replace

from mapreduce.config import InputFormat
from mapreduce.errors import facts_of, located
from mapreduce.formats.base.overriding import comes_first
from mapreduce.formats.streams.compression import compression_of
from mapreduce.formats.streams.source import Source, Split, cuts_at_line_ends
from mapreduce.storage.client import StorageClient
from mapreduce.storage.inputs import InputFile

LAZY_BATCH_RECORDS = 512
LIST_BYTES = 1 << 19
_T = TypeVar("_T")
# The source and the stream of the file that a subclass's `read` was given. `super().read` must keep that
# source's encoding, and its way of dealing with bad records.
_READING = ContextVar[tuple[Source, BinaryIO] | None]("reading", default=None)


class Batch(NamedTuple):
    """Holds consecutive records of one file, and the means to say where each came from."""

    records: Iterable[tuple[Any, Any]]
    place: Callable[[int], str]  # gives a record's place for an error, such as `line 3: "text"`, by its index
    length: int = 0  # the number of records, for progress, if `records` is an iterator whose length is known
    table: Any = None  # the Arrow batch that the records were made from, if any
    # For the pairs of a step in the same task: says where the record came from that gave the one at an index.
    source_of: Callable[[int], str] | None = None
    again: Callable[[int], tuple[Any, Any]] | None = None  # makes the record at an index anew, cheaply

    def part(self, first: int, records: Iterable[tuple[Any, Any]]) -> "Batch":
        """Return a batch of records that have the places of this one's from the index `first` on."""
        place = self.place
        return Batch(records, lambda index: place(first + index), length_hint(records))


class Reader(InputFormat):
    """Turns a file into records. Override `read`; the rest is for readers that divide a file among tasks."""

    unpack = True  # if False, `read` gets archives and compressed files as they are stored
    takes_whole_files = False  # Each file is one record.

    def read(self, stream: BinaryIO, path: str) -> Iterable[tuple[Any, Any]]:
        """Yield the (key, value) records of one whole file. `stream` is decompressed and seekable."""
        if type(self).batches is Reader.batches:
            raise NotImplementedError(f"{type(self).__name__} defines no read()")
        # A subclass of a format that defines `batches` has called `super().read`.
        source, given = _READING.get() or (_outside_a_job(stream, path), None)
        with ExitStack() as stack:
            is_untouched = stream is given and not stream.tell() and path == source.path
            # The subclass has read from the stream, or passes another stream or path. What is left in the
            # stream is then copied, and read as a file of its own.
            if not is_untouched:
                source = source.spooled(stream, path)
                stack.enter_context(source.stored)
            for batch in self.batches(source):
                yield from batch.records

    def batches(self, source: Source) -> Iterator[Batch]:
        """Yield the records of a split in batches. By default they come from `read`."""
        number = 0

        def records() -> Iterator[tuple[Any, Any]]:
            nonlocal number
            outer = _READING.get()
            stream = source.stream()
            _READING.set((source, stream))
            try:
                for record in self.read(stream, source.path):
                    number += 1
                    yield record
            except Exception as error:
                error.add_note(f"The reader had come to record {number + 1}.")
                raise
            finally:
                _READING.set(outer)

        return lazy_batches(records(), lambda _: f"record {number}")

    def find(self, patterns: Sequence[str], client: StorageClient) -> "tuple[Reader, list[InputFile]] | None":
        """On the client: return an input's files and the reader for them, unless they are simply listed."""
        return None

    def folder_fields(self, source: Source) -> dict[str, Any]:
        """Return the fields that a file's records get from its Hive folders, unless they have their own."""
        return {}

    def lacks(self, source: Source, fields: Set[str]) -> bool:
        """Return whether a file's header or footer shows that it has none of these fields of its own."""
        return False

    def splittable(self, file: InputFile, encoding: str) -> bool:
        """Return whether the file can be divided among tasks."""
        return False

    @property
    def surveys(self) -> bool:
        """Whether the splits of a file need to learn something from one another before they are read."""
        return False

    def survey(self, source: Source) -> Any:
        """Return what `settle` must know of one split. It runs on every split of a divided file."""
        raise NotImplementedError

    def settle(self, splits: list[Split], surveys: list[Any]) -> list[Split]:
        """Return the splits of a divided file as `batches` will get them, given the survey of each."""
        raise NotImplementedError


class LineReader(Reader):
    """Reads records that begin at line starts. Its survey counts lines, to number those of any split."""

    def splittable(self, file: InputFile, encoding: str) -> bool:
        return cuts_at_line_ends(encoding) and not compression_of(file.name)

    @property
    def surveys(self) -> bool:
        return True

    def survey(self, source: Source) -> Any:
        """Return how many lines the split has, or 0 for the file's last, whose count no other needs."""
        return 0 if source.split.end == source.split.file.size_bytes else source.count_lines()

    def settle(self, splits: list[Split], surveys: list[Any]) -> list[Split]:
        settled, number = [], 1
        for split, lines in zip(splits, surveys, strict=True):
            settled.append(replace(split, first_line=number))
            number += lines
        return settled


def has_own_read(reader: Reader) -> bool:
    """Return whether the user has overridden `read`.

    Such a reader gets each file whole, even if it derives from one that divides them.
    """
    return comes_first(reader, "read", "batches")


def batches_of(reader: Reader, source: Source) -> Iterator[Batch]:
    """Return the batches of a split, by way of the user's `read` if there is one."""
    return Reader.batches(reader, source) if has_own_read(reader) else reader.batches(source)


def _outside_a_job(stream: BinaryIO, path: str) -> Source:
    """Return a source with a job's default options, for a program that calls `read` itself."""

    def reject(place: str, reason: str) -> None:
        raise ValueError(f"{place}\n{reason}")

    split = Split(InputFile(path, path, 0, None), start=0, end=0)
    return Source(split, stream, encoding="utf-8", errors="strict", advance=lambda _: None, _reject=reject)


def lazy_batches(records: Iterable[Any], locate: Callable[[Any], object]) -> Iterator[Batch]:
    """Yield batches that take each record only when it is wanted, as the user's code may count on.

    `locate` is called just after a record was taken, and gives something whose `str` is its place.
    """
    remaining = iter(records)
    record: Any = None  # the last that was taken

    def place(places: list[object], index: int) -> str:
        if index >= len(places):
            return ""
        text = str(places[index])
        found = located(text, line=facts_of(text).get("line"))
        # Only the last record is still at hand, and it is the one on which a Mapper can fail.
        if places is latest and index == len(places) - 1:
            found.facts["record"] = record[1]
        return found

    def one_batch(places: list[object]) -> Iterator[Any]:
        nonlocal record
        for record in islice(remaining, LAZY_BATCH_RECORDS):
            places.append(locate(record))
            if not isinstance(record, tuple | list) or len(record) != 2:
                raise TypeError(f"a record must be a (key, value) pair, not {record!r:.100}")
            yield record

    while True:
        # Each batch has its own places, since a BatchMapper may ask for one after the next batch was read.
        latest: list[object] = []
        yield Batch(one_batch(latest), partial(place, latest))
        if len(latest) < LAZY_BATCH_RECORDS:
            return


def in_lists(items: Iterable[_T], size_of: Callable[[_T], int]) -> Iterator[list[_T]]:
    """Yield items in lists of about LIST_BYTES.

    A compiled function is quicker on those than on a generator, which might change its globals at any record.
    """
    taken: list[_T] = []
    size_bytes = 0
    for item in items:
        taken.append(item)
        size_bytes += size_of(item)
        if size_bytes >= LIST_BYTES or len(taken) == LAZY_BATCH_RECORDS:
            yield taken
            taken, size_bytes = [], 0
    if taken:
        yield taken


def parsed_lines(
    source: Source, lines: Iterable[tuple[int, str]], parse: Callable[[str], tuple[Any, Any]]
) -> Iterator[Batch]:
    """Yield batches that have a record for each numbered line.

    A line for which `parse` raises ValueError is rejected, after the records before it have been yielded.
    """
    records: list[tuple[Any, Any]] = []
    good: list[tuple[int, str]] = []
    for number, line in lines:
        try:
            records.append(parse(line))
            good.append((number, line))
        except ValueError as error:
            yield placed(source, records, good)
            records, good = [], []
            source.reject(source.quote(number, line), str(error))
    yield placed(source, records, good)


def placed(source: Source, records: Iterable[tuple[Any, Any]], texts: list[tuple[int, str]]) -> Batch:
    """Return a batch of these records. `texts` has the line number and the text that each came from."""

    def place(index: int) -> str:
        number, text = texts[index]
        return source.quote(number, text)

    return Batch(records, place, length=len(texts))
