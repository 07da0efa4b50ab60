"""A page's markup to the text that a browser shows.

turbohtml's `to_text` knows neither what browsers hide nor all of their blocks, and draws lists and tables.
So it is given a tree that has only the visible text, in plain `<div>` elements.
"""

import html
import re

import turbohtml
from turbohtml import Document, Element, Node, Text
from turbohtml.cssom import computed_style

from mapreduce.formats.html.styles import prepare_styles, styled_elements

_UNSEEN = (
    "annotation, annotation-xml, audio, canvas, datalist, dialog:not([open]), iframe, meter, noembed, "
    "noframes, noscript, object[data], progress, rp, script, style, svg desc, svg metadata, svg title, "
    "template, video, body [hidden], body [popover]"
)
_BLOCKS = (
    "address, article, aside, blockquote, body, button, caption, center, dd, details, dialog, dir, div, dl, "
    "dt, fieldset, figcaption, figure, footer, form, h1, h2, h3, h4, h5, h6, header, hgroup, hr, html, "
    "legend, li, listing, main, menu, nav, ol, option, p, plaintext, pre, search, section, summary, table, "
    "td, textarea, th, title, tr, ul, xmp"
)
_PREFORMATTED = "listing, plaintext, pre, textarea, xmp"
_BLOCK_DISPLAYS = ("block", "flex", "grid", "list-item", "table", "table-cell", "table-row")

# Characters that Unicode sets aside for a program's own use stand in for white space that must not collapse.
_SPACE, _TAB, _LINE_END = "\ufdd0", "\ufdd1", "\ufdd2"
_PRESERVED = str.maketrans({" ": _SPACE, "\t": _TAB, "\n": _LINE_END})
_SMALL_DIGITS = {
    "sup": str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻"),
    "sub": str.maketrans("0123456789+-−", "₀₁₂₃₄₅₆₇₈₉₊₋₋"),
}
_NUMBER = re.compile(r"\s*[-+−]?[0-9]")

_XHTML = re.compile(r"<\?xml\s|<html\s[^<>]*xmlns\s*=")
_XML_SYNTAX = re.compile(
    r"<(?P<empty>(?!br\b)\w+)(?:\s[^<>]*)?/>"
    r"|<!\[CDATA\[(?P<text>.*?)(?:]]>|\Z)"
    r"|<!--.*?(?:-->|\Z)|<(?P<raw>script|style)\b.*?(?:</(?P=raw)|\Z)",  # What these hold is not markup.
    re.DOTALL | re.IGNORECASE,
)


def shown_text(markup: str) -> str:
    if _XHTML.search(markup):
        markup = _XML_SYNTAX.sub(_as_html, markup)
    page = turbohtml.parse(markup, scripting=True, positions=False)
    _apply_styles(page)
    _remove_unseen(page)
    _flatten(page)
    lines = (line.strip().removesuffix(_LINE_END) for line in page.to_text().split("\n"))
    text = "\n".join(line for line in lines if line)
    return text.replace("\xa0", " ").replace(_SPACE, " ").replace(_TAB, "\t").replace(_LINE_END, "\n")


def _as_html(match: re.Match[str]) -> str:
    """Rewrite what only XML allows. In HTML, `<script/>` would take the rest of the page for its code."""
    if match["empty"]:
        return f"{match[0].removesuffix('/>')}></{match['empty']}>"
    if match["text"]:
        return html.escape(match["text"])
    return match[0]


def _apply_styles(page: Document) -> None:
    prepare_styles(page)
    unseen: list[Node] = []
    preformatted, blocks = [], []
    # Nothing is changed until all styles are known, since a change would alter what the selectors match.
    for element in styled_elements(page):
        style = computed_style(element)
        if style["display"].lower() == "none":
            unseen.append(element)
        elif style["visibility"].lower() == "hidden":
            unseen += filter(_is_invisible_text, element.descendants)
        if style["display"].lower() in _BLOCK_DISPLAYS:
            blocks.append(element)
        if style["white-space"].lower() in ("pre", "pre-wrap", "break-spaces"):
            preformatted.append(element)
    for element in preformatted:
        _translate(element, _PRESERVED)
    for element in blocks:
        _put_on_its_own_line(element)
    for node in unseen:
        node.extract()


def _is_invisible_text(node: Node) -> bool:
    """Whether it is text that stays hidden. An element within a hidden one may be made visible again."""
    if not (isinstance(node, Text) and isinstance(node.parent, Element)):
        return False
    return computed_style(node.parent)["visibility"].lower() == "hidden"


def _remove_unseen(page: Document) -> None:
    page.remove(_UNSEEN)
    for closed in page.select("details:not([open])"):
        for child in list(closed.children):
            if not (isinstance(child, Element) and child.tag == "summary"):
                child.extract()


def _flatten(page: Document) -> None:
    """Leave only text, `<br>` and a `<div>` for each block."""
    for element in page.select("sup, sub"):
        if _NUMBER.match(element.text):  # Otherwise ten to the sixth would read as 106.
            _translate(element, _SMALL_DIGITS[element.tag])
    for element in page.select(_PREFORMATTED):
        _translate(element, _PRESERVED)
    for element in page.select("img, input"):
        element.insert_after(Text(" "))
    for element in page.select("svg text"):
        _put_on_its_own_line(element)
    page.strip_tags(f":not(br, {_BLOCKS})")
    for element in page.select(_BLOCKS):
        element.tag = "div"


def _put_on_its_own_line(element: Element) -> None:
    element.insert_before(Element("br"))
    element.insert_after(Element("br"))


def _translate(element: Element, table: dict[int, int] | dict[int, str]) -> None:
    for node in element.descendants:
        if isinstance(node, Text):
            node.data = node.data.translate(table)
