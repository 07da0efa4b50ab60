"""Readers that take a file as one document."""

import codecs
from collections.abc import Iterator

from mapreduce.formats.base.reader import Batch, Reader
from mapreduce.formats.streams.source import Source


class WholeFile(Reader):
    """Reads each file as one record: (its path; its text, or with `binary` its bytes).

    With `unpack=False`, archives and compressed files are taken as they are stored.
    """

    takes_whole_files = True

    def __init__(self, *, binary: bool = False, unpack: bool = True) -> None:
        if not (binary or unpack):
            raise ValueError("unpack=False needs binary=True")
        self.binary, self.unpack = binary, unpack

    def batches(self, source: Source) -> Iterator[Batch]:
        content = source.stream().read() if self.binary else _text(source)
        if content is not None:
            yield Batch([(source.path, content)], place=lambda _: "")


class Html(Reader):
    """Reads each file as one record: (its path; the text that a browser shows, a line for each block)."""

    takes_whole_files = True

    def batches(self, source: Source) -> Iterator[Batch]:
        from mapreduce.formats.html import html_text
        from mapreduce.formats.html.decoding import BYTE_ORDER_MARK, UndecodablePage

        data = source.stream().read()
        if not BYTE_ORDER_MARK.match(data):
            source.require_text(data)
        # UTF-8 is every job's default, so only another encoding overrides the one that the page declares.
        encoding = None if codecs.lookup(source.encoding).name == "utf-8" else source.encoding
        try:
            text = html_text(data, encoding=encoding, errors=source.errors)
        except UndecodablePage as error:
            source.reject(source.quote(error.line_number, error.excerpt), str(error))
        else:
            yield Batch([(source.path, text)], place=lambda _: "")


def _text(source: Source) -> str | None:
    """Return the file's text, or None if it cannot be decoded and is skipped as a bad record."""
    text = "".join(source.texts())
    if not source.undecodable(text):
        return text
    for number, line in enumerate(text.split("\n"), 1):
        if reason := source.undecodable(line):
            source.reject(source.quote(number, line), reason)
            break
    return None
