"""XML, streamed an element at a time."""

import re
from collections.abc import Iterator
from itertools import count

from mapreduce.formats.base.reader import Batch, Reader, lazy_batches
from mapreduce.formats.streams.source import Source


class Xml(Reader):
    """Reads each element with this tag as a record: (the file's path, an ElementTree `Element`).

    A tag such as `{http://...}entry` matches in that namespace. With a bare one, tags lose their namespaces.
    """

    def __init__(self, tag: str) -> None:
        if not isinstance(tag, str) or not re.fullmatch(r"(\{.*\})?[^\s<>/:]+", tag):
            raise ValueError(f"tag must be a name without a prefix, or {{namespace}}name, not {tag!r}")
        self.tag = tag

    def batches(self, source: Source) -> Iterator[Batch]:
        from mapreduce.formats.xml.elements import read_elements

        def records() -> Iterator[tuple[str, object]]:
            found = False
            for element in read_elements(source, self.tag):
                found = True
                yield source.path, element
            if not found:
                source.stats["files_without_tag"] += 1

        numbers = count(1)
        return lazy_batches(records(), lambda _: f"<{self.tag}> number {next(numbers)}")
