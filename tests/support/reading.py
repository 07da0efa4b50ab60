"""Readers and writers without a job around them, so that every split size can be tried."""

import io
from contextlib import contextmanager

from framework.errors import TaskError
from mapreduce.formats.base.reader import batches_of
from mapreduce.formats.streams.compression import compressing
from mapreduce.formats.streams.source import Source, Split
from mapreduce.storage.inputs import InputFile


def read(reader, content, split_size=None, *, name="f", encoding="utf-8", skipped=None, places=None):
    """The records. Bad ones are added to `skipped` if it is given, and the place of each to `places`."""
    content = content.encode() if isinstance(content, str) else content
    file = InputFile(name, name, len(content), None)

    def reject(place, reason):
        if skipped is None:
            raise TaskError(f"{place}\n{reason}")
        skipped.append(place)

    @contextmanager
    def reopen(split):
        yield Source(split, io.BytesIO(content), encoding, "strict", lambda _: None, reject)

    def survey(split):
        with reopen(split) as source:
            return reader.survey(source)

    splits = [Split(file, 0, len(content))]
    if split_size and split_size < len(content) and reader.splittable(file, encoding):
        splits = [
            Split(file, at, min(at + split_size, len(content))) for at in range(0, len(content), split_size)
        ]
        if reader.surveys:
            splits = reader.settle(splits, list(map(survey, splits)))
    records = []
    for split in splits:
        with reopen(split) as source:
            for batch in batches_of(reader, source):
                for index, record in enumerate(batch.records):
                    records.append(record)
                    if places is not None:
                        places.append(batch.place(index))
    return records


def values(reader, content, *args, **options):
    return [value for _, value in read(reader, content, *args, **options)]


def sweep(content):
    """Every split size that makes a difference."""
    return range(1, len(content.encode() if isinstance(content, str) else content) + 1)


def compressed(content, kind):
    with compressing(buffer := io.BytesIO(), kind) as stream:
        stream.write(content)
    return buffer.getvalue()


def written(writer, pairs, batch_size=1000):
    stream = io.BytesIO()
    writer.write_batches((pairs[at : at + batch_size] for at in range(0, len(pairs), batch_size)), stream)
    return stream.getvalue()
