"""The text of a web page. turbohtml decodes and parses it as browsers do."""

from mapreduce.formats.html.decoding import decoded
from mapreduce.formats.html.layout import shown_text


def html_text(
    data: bytes, content_type: str | None = None, *, encoding: str | None = None, errors: str = "strict"
) -> str:
    """Return the text that a browser shows of a page, with a line for the title and for each block.

    `encoding`, or else a charset in the HTTP header `content_type`, outranks the one that the page declares.
    """
    if isinstance(data, str):
        raise TypeError('html_text takes bytes. For a string, give text.encode() and encoding="utf-8"')
    return shown_text(decoded(data, encoding, errors, content_type))
