"""What a reader is."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, NamedTuple, cast

from msgspec.structs import replace

from mapreduce.config import InputFormat
from mapreduce.errors import facts_of, located
from mapreduce.formats.base.overriding import comes_first
from mapreduce.formats.streams.compression import compression_of
from mapreduce.formats.streams.source import Source, Split, cuts_at_line_ends
from mapreduce.storage.inputs import InputFile

LAZY_BATCH_RECORDS = 512
# The file that a subclass's `read` was given, whose encoding and allowance `super().read` must keep.
_READING = ContextVar[tuple[Source, BinaryIO] | None]("reading", default=None)


class Batch(NamedTuple):
    records: Iterable[tuple[Any, Any]]
    place: Callable[[int], str]  # of the record with this index, such as `line 3: "text"`; for errors only
    length: int = 0  # for progress, if `records` is an iterator whose length is known
    table: Any = None  # the Arrow batch that the records were made from, if any


class Reader(InputFormat):
    """Turns a file into records. Override `read`; the rest is for readers that divide a file among tasks."""

    unpack = True  # if False, `read` gets archives and compressed files as they are stored

    def read(self, stream: BinaryIO, path: str) -> Iterable[tuple[Any, Any]]:
        """Yield the (key, value) records of one whole file. `stream` is decompressed and seekable."""
        if type(self).batches is Reader.batches:
            raise NotImplementedError(f"{type(self).__name__} defines no read()")
        source, given = _READING.get() or (_outside_a_job(stream, path), None)
        with ExitStack() as stack:
            if stream is not given or stream.tell() or path != source.path:
                source = source.spooled(stream, path)
                stack.enter_context(source.stored)
            for batch in self.batches(source):
                yield from batch.records

    def batches(self, source: Source) -> Iterator[Batch]:
        number = 0

        def records() -> Iterator[tuple[Any, Any]]:
            nonlocal number
            outer = _READING.get()
            _READING.set((source, stream := source.stream()))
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

    def splittable(self, file: InputFile, encoding: str) -> bool:
        return False

    @property
    def surveys(self) -> bool:
        """Whether the splits of a file need to learn something from one another before they are read."""
        return False

    def survey(self, source: Source) -> Any:
        """Runs on every split of a divided file, in parallel."""
        raise NotImplementedError

    def settle(self, splits: list[Split], surveys: list[Any]) -> list[Split]:
        """Runs once for each divided file. Returns its splits as `batches` will get them."""
        raise NotImplementedError


class LineReader(Reader):
    """A reader whose records begin at line starts, so that it can number them from any split on."""

    def splittable(self, file: InputFile, encoding: str) -> bool:
        return cuts_at_line_ends(encoding) and not compression_of(file.name)

    @property
    def surveys(self) -> bool:
        return True

    def survey(self, source: Source) -> Any:
        return 0 if source.split.end == source.split.file.size_bytes else source.count_lines()

    def settle(self, splits: list[Split], surveys: list[Any]) -> list[Split]:
        settled, number = [], 1
        for split, lines in zip(splits, surveys, strict=True):
            settled.append(replace(split, first_line=number))
            number += lines
        return settled


def has_own_read(reader: Reader) -> bool:
    """Then it gets each file whole, even if it derives from a reader that divides them."""
    return comes_first(reader, "read", "batches")


def batches_of(reader: Reader, source: Source) -> Iterator[Batch]:
    return Reader.batches(reader, source) if has_own_read(reader) else reader.batches(source)


def _outside_a_job(stream: BinaryIO, path: str) -> Source:
    def reject(place: str, reason: str) -> None:
        raise ValueError(f"{place}\n{reason}")

    split = Split(InputFile(path, path, 0, None), 0, 0)
    return Source(split, stream, "utf-8", "strict", lambda _: None, reject)


def lazy_batches(records: Iterable[Any], locate: Callable[[Any], object]) -> Iterator[Batch]:
    """Batches that take each record only when it is wanted, as the user's code may count on.

    `locate` is called just after a record was taken, and gives something whose `str` is its place.
    """
    remaining, record = iter(records), cast(Any, None)

    def place(places: list[object], index: int) -> str:
        if index >= len(places):
            return ""
        found = located(text := str(places[index]), line=facts_of(text).get("line"))
        if places is latest and index == len(places) - 1:  # Only this one is at hand, and a Mapper is at it.
            found.facts["record"] = record[1]
        return found

    def some(places: list[object]) -> Iterator[Any]:
        nonlocal record
        for record in islice(remaining, LAZY_BATCH_RECORDS):
            places.append(locate(record))
            if not isinstance(record, tuple | list) or len(record) != 2:
                raise TypeError(f"a record must be a (key, value) pair, not {record!r:.100}")
            yield record

    while True:
        latest: list[object] = []  # A BatchMapper may ask for them after the next batch was read.
        yield Batch(some(latest), partial(place, latest))
        if len(latest) < LAZY_BATCH_RECORDS:
            return


def parsed_lines(
    source: Source, lines: Iterable[tuple[int, str]], parse: Callable[[str], tuple[Any, Any]]
) -> Iterator[Batch]:
    """A record for each numbered line. One for which `parse` raises ValueError is rejected, in its turn."""
    records: list[tuple[Any, Any]] = []
    good: list[tuple[int, str]] = []
    for line in lines:
        try:
            records.append(parse(line[1]))
            good.append(line)
        except ValueError as error:
            yield placed(source, records, good)
            records, good = [], []
            source.reject(source.quote(*line), str(error))
    yield placed(source, records, good)


def placed(source: Source, records: Iterable[tuple[Any, Any]], texts: list[tuple[int, str]]) -> Batch:
    """Records, with the line number and the text that each came from."""
    return Batch(records, lambda index: source.quote(*texts[index]), len(texts))
