"""Readers that take a file as one document."""

import codecs
import re
from collections.abc import Iterator

from mapreduce.formats.reader import Batch, Reader
from mapreduce.formats.source import Source

_HIDDEN = "script, style, template, noscript, iframe, noembed, noframes, datalist, [hidden]"
_DISPLAY_NONE = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.IGNORECASE)
_BLOCKS = (
    "address, article, aside, blockquote, br, button, caption, dd, details, dialog, div, dl, dt, fieldset, "
    "figcaption, figure, footer, form, h1, h2, h3, h4, h5, h6, header, hr, img, input, legend, li, main, "
    "nav, ol, option, p, pre, section, summary, table, td, text, textarea, th, title, tr, ul"
)
_BREAK = "\x1e"


class WholeFile(Reader):
    """Each file is one record: (its path; its text, or with `binary` its bytes).

    With `unpack=False`, archives and compressed files are taken as they are stored.
    """

    def __init__(self, *, binary: bool = False, unpack: bool = True) -> None:
        if not (binary or unpack):
            raise ValueError("unpack=False needs binary=True")
        self.binary, self.unpack = binary, unpack

    def batches(self, source: Source) -> Iterator[Batch]:
        content = source.stream().read() if self.binary else _text(source)
        if content is not None:
            yield Batch([(source.path, content)], lambda _: "")


class Html(Reader):
    """Each file is one record: (its path; the text that a browser shows, with a line for each block)."""

    def batches(self, source: Source) -> Iterator[Batch]:
        from selectolax.lexbor import LexborHTMLParser

        page = LexborHTMLParser(source.stream().read(), encoding=True)  # in the encoding that it declares
        source.require_text(page.raw_html)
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
