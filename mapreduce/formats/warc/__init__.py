"""The reader of web archives. It uses FastWARC."""

from collections.abc import Iterator

from mapreduce.formats.base.reader import Batch, Reader
from mapreduce.formats.extras import require
from mapreduce.formats.streams.source import Source


class Warc(Reader):
    """Reads (the file's path, a dict) for each response in a WARC file, and each conversion in a WET file.

    The dict has `url`, `date`, `content_type`, `status` and `data`, which is bytes.
    """

    def __init__(self) -> None:
        require("warc", "fastwarc", by="Warc")

    def batches(self, source: Source) -> Iterator[Batch]:
        from mapreduce.formats.warc.records import read_pages

        return read_pages(source)
