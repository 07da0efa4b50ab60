"""Readers that take a file as one document."""

import codecs
import re
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING

from mapreduce.formats.reader import Batch, Reader, lazy_batches
from mapreduce.formats.source import Source

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_HIDDEN = "script, style, template, noscript, iframe, noembed, noframes, datalist, [hidden]"
_DISPLAY_NONE = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.IGNORECASE)
_BLOCKS = (
    "address, article, aside, blockquote, br, button, caption, dd, details, dialog, div, dl, dt, fieldset, "
    "figcaption, figure, footer, form, h1, h2, h3, h4, h5, h6, header, hr, img, input, legend, li, main, "
    "nav, ol, option, p, pre, section, summary, table, td, text, textarea, th, title, tr, ul"
)
_BREAK = "\x1e"


class WholeFile(Reader):
    """Each file is one record: (its path; its text, or with `binary` its bytes)."""

    def __init__(self, *, binary: bool = False) -> None:
        self.binary = binary

    def batches(self, source: Source) -> Iterator[Batch]:
        content = source.stream().read() if self.binary else _text(source)
        if content is not None:
            yield Batch([(source.path, content)], lambda _: "")


class Html(Reader):
    """Each file is one record: (its path; the text that a browser shows, with a line for each block)."""

    def batches(self, source: Source) -> Iterator[Batch]:
        from selectolax.lexbor import LexborHTMLParser

        page = LexborHTMLParser(source.stream().read(), encoding=True)  # in the encoding that it declares
        if codecs.lookup(source.encoding).name != "utf-8" or _misread(page.raw_html):
            if (markup := _text(source)) is None:
                return
            page = LexborHTMLParser(markup)
        styled = [
            node for node in page.css("[style]") if _DISPLAY_NONE.search(node.attributes["style"] or "")
        ]
        for node in (*page.css(_HIDDEN), *styled):
            if node.tag != "html":
                node.decompose(recursive=False)
        for node in page.css(_BLOCKS):  # other tags may stand in the middle of a word
            node.insert_before(_BREAK)
            node.insert_after(_BREAK)
        blocks = (" ".join(block.split()) for block in (page.root.text() if page.root else "").split(_BREAK))
        yield Batch([(source.path, "\n".join(filter(None, blocks)))], lambda _: "")


class Xml(Reader):
    """Each element with this tag is a record: (the file's path, an `xml.etree.ElementTree.Element`).

    A tag such as `{http://...}entry` matches in that namespace. With a bare one, tags lose their namespaces.
    """

    def __init__(self, tag: str) -> None:
        if not isinstance(tag, str) or not re.fullmatch(r"(\{.*\})?[^\s<>/:]+", tag):
            raise ValueError(f"tag must be a name without a prefix, or {{namespace}}name, not {tag!r}")
        self.tag = tag

    def batches(self, source: Source) -> Iterator[Batch]:
        numbers = count(1)
        records = ((source.path, element) for element in self._elements(source))
        return lazy_batches(records, lambda _: f"<{self.tag}> number {next(numbers)}")

    def _elements(self, source: Source) -> Iterator["Element"]:
        from xml.etree.ElementTree import ParseError, iterparse

        if not (stream := source.stream()).peek(1):  # type: ignore[attr-defined]
            return
        if not codecs.lookup(source.encoding).name.startswith("utf"):  # else the file's own word holds
            stream = codecs.getreader(source.encoding)(stream, source.errors)  # type: ignore[assignment]
        ancestors: list[Element] = []
        open_matches, bare = 0, not self.tag.startswith("{")
        try:
            for event, element in iterparse(stream, ("start", "end")):
                if event == "start":
                    element.tag = element.tag.rpartition("}")[2] if bare else element.tag
                    open_matches += element.tag == self.tag
                    ancestors.append(element)
                    continue
                ancestors.pop()
                open_matches -= element.tag == self.tag
                if not open_matches:
                    if element.tag == self.tag:
                        # A copy, as the text after the element may or may not have been read yet.
                        record = element.makeelement(element.tag, element.attrib)
                        record.text, record[:] = element.text, element[:]
                        yield from list(record.iter(self.tag))
                    if ancestors:
                        del ancestors[-1][0]  # itself, so that the tree does not grow
        except (ParseError, ValueError, LookupError) as error:
            source.fail(f"it is not well-formed XML ({error}). If its encoding is the cause, set encoding=.")


def _misread(markup: bytes) -> bool:
    return "\ufffd" in markup.decode(errors="replace")


def _text(source: Source) -> str | None:
    """None if the file is skipped as a bad record."""
    text = "".join(source.texts())
    if not (reason := source.undecodable(text)):
        return text
    number, line = next(line for line in enumerate(text.split("\n"), 1) if source.undecodable(line[1]))
    source.reject(source.quote(number, line), reason)
    return None
