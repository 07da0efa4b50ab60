"""Decodes a web page's bytes, by the encoding that the page declares."""

import re
from functools import lru_cache

import turbohtml
import turbohtml.detect  # This registers the browsers' decoders, as the codecs `whatwg-*`.

# The first declaration of an encoding counts. It nearly always lies within so many bytes of the page's start,
# so the rest need not be parsed for it.
TOP_BYTES = 2048
# The little-endian mark of UTF-32, which no browser reads, begins like that of UTF-16.
BYTE_ORDER_MARK = re.compile(rb"\xef\xbb\xbf|\xfe\xff|\xff\xfe(?!\0\0)")
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE | re.ASCII)
_XML_DECLARATION = re.compile(rb"""\s*<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)""")


class UndecodablePage(ValueError):
    """Says that a page has bytes that are not in its encoding. `before` is the markup before the first."""

    def __init__(self, encoding: str, before: str) -> None:
        super().__init__(encoding, before)
        self.encoding = encoding
        lines = re.split(r"\r\n?|\n", before)
        self.line_number, self.excerpt = len(lines), f"{lines[-1][-80:]}\ufffd"

    def __str__(self) -> str:
        return (
            f"These bytes are not {self.encoding}. Set encoding= to the page's encoding, such as "
            '"cp1252", which then holds whatever a page declares, or set errors="replace".'
        )


def decoded(data: bytes, encoding: str | None, errors: str, content_type: str | None = None) -> str:
    """Decode a page by the first that it has: a byte-order mark, `encoding`, a header or a declaration.

    With none of those it is UTF-8.
    """
    has_mark = BYTE_ORDER_MARK.match(data)
    if encoding is None or has_mark:
        sent = _encoding_in_header(content_type) if content_type and not has_mark else None
        encoding = sent or _declared_encoding(data) or "UTF-8"
        if not encoding.startswith("UTF"):
            return _decoded_by_browser_tables(data, encoding, errors)
    try:
        return data.decode(encoding, errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise UndecodablePage(encoding, data[: error.start].decode(encoding, "replace")) from None


@lru_cache(maxsize=256)
def _encoding_in_header(content_type: str) -> str | None:
    """Return the encoding that a `Content-Type` names, if browsers know it."""
    if not (charset := _CHARSET.search(content_type)):
        return None
    if charset[1].upper().startswith("UTF-16"):  # In a page's own declaration this would mean UTF-8.
        return "UTF-16BE" if charset[1].upper() == "UTF-16BE" else "UTF-16LE"
    return _encoding_found_by_parsing(b'<meta charset="%b">' % charset[1].encode())


def _declared_encoding(data: bytes) -> str | None:
    """Return the encoding that a page's byte-order mark, `<meta>` or XML declaration names, if any does."""
    encoding = _encoding_found_by_parsing(data[:TOP_BYTES])
    if encoding is None and len(data) > TOP_BYTES and b"charset" in data.lower():
        encoding = _encoding_found_by_parsing(data)
    declaration = _XML_DECLARATION.match(data)
    if encoding is None and declaration:  # Browsers read this too, and turbohtml does not.
        encoding = _encoding_found_by_parsing(b'<meta charset="%b">' % declaration[1])
    return encoding


def _encoding_found_by_parsing(data: bytes) -> str | None:
    page = turbohtml.parse(data, positions=False)
    return page.encoding if page.encoding_confidence == "certain" else None


def _decoded_by_browser_tables(data: bytes, encoding: str, errors: str) -> str:
    """Decode an older encoding, of which Python's codec of the same name knows fewer characters."""
    markup = data.decode(f"whatwg-{encoding}")
    # These decoders never raise, but give U+FFFD for bad bytes.
    if errors == "strict" and "\ufffd" in markup:
        raise UndecodablePage(encoding, markup[: markup.index("\ufffd")])
    return markup.replace("\ufffd", "") if errors == "ignore" else markup
