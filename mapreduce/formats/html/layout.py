"""Turns a page's markup into the text that a browser shows.

turbohtml's `to_text` knows neither what browsers hide nor all of their blocks, and draws lists and tables.
So it is given a tree that has only the visible text, in plain `<div>` elements.
"""

import html
import re

import turbohtml
from turbohtml import Document, Element, Node, Text
from turbohtml.cssom import computed_style

from mapreduce.formats.html.styles import ROOTS, keep_certain_hiding, prepare_styles, styled_elements

_UNSEEN = (
    "annotation, annotation-xml, audio, canvas, datalist, iframe, input[type=hidden i], meter, noembed, "
    "noframes, noscript, object[data], progress, rp, script, style, svg defs, svg desc, svg metadata, "
    "svg symbol, svg title, video"
)
_BLOCKS = (
    "address, article, aside, blockquote, body, button, caption, center, dd, details, dialog, dir, div, dl, "
    "dt, fieldset, figcaption, figure, footer, form, h1, h2, h3, h4, h5, h6, header, hgroup, hr, html, "
    "legend, li, listing, main, menu, nav, ol, option, p, plaintext, pre, search, section, summary, table, "
    "td, textarea, th, title, tr, ul, xmp"
)
_PREFORMATTED = "listing, plaintext, pre, textarea, xmp"
# These parts of a drawing or a formula each get a line, so that the fraction 1/2 does not read as 12.
_PLACED = "svg text, :is(mfrac, mover, mroot, msubsup, mtr, munder, munderover) > *"
_INVISIBLE = ("hidden", "collapse")
_BLOCK_DISPLAY = re.compile(r"block|flex|flow-root|grid|list-item|table")  # at the start of `display`

# Characters that Unicode sets aside for a program's own use stand in for white space that must not collapse.
_SPACE, _TAB, _LINE_END = "\ufdd0", "\ufdd1", "\ufdd2"
_PRESERVED = str.maketrans({" ": _SPACE, "\t": _TAB, "\n": _LINE_END})
_PRESERVED_BY_WHITE_SPACE = {
    **dict.fromkeys(["pre", "pre-wrap", "break-spaces"], _PRESERVED),
    "pre-line": str.maketrans({"\n": _LINE_END}),
}
# For raised and lowered text, by its `vertical-align`: a selector for the elements that are so by default,
# and a table that turns digits into small ones.
_SMALL = {
    "super": ("sup, msup > :last-child", str.maketrans("0123456789+-−–()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁽⁾")),
    "sub": ("sub, msub > :last-child", str.maketrans("0123456789+-−–()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₍₎")),
}
_NUMBER = re.compile(r"\s*\(?[-+−–]?[0-9]")

_XHTML = re.compile(r"<\?xml\s|<html\s[^<>]*xmlns\s*=")
_XML_SYNTAX = re.compile(
    r"""<(?P<empty>(?!br\b)[\w:-]+)(?:\s(?:"[^"<]*"|'[^'<]*'|[^<>"'])*?)?/>"""
    r"|<!\[CDATA\[(?P<text>.*?)(?:]]>|\Z)"
    r"|<!--.*?(?:-->|\Z)|<(?P<raw>script|style)\b.*?(?:</(?P=raw)|\Z)",  # What these hold is not markup.
    re.DOTALL | re.IGNORECASE,
)


def shown_text(markup: str) -> str:
    """Return the text that a browser shows of this markup, with a line for the title and each block."""
    if _XHTML.search(markup):
        markup = _XML_SYNTAX.sub(_as_html, markup)
    page = turbohtml.parse(markup, scripting=True, positions=False, allow_declarative_shadow_roots=False)
    _resolve_templates(page)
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


def _resolve_templates(page: Document) -> None:
    """Put each shadow tree in the place of its host's children, and remove the other templates.

    A shadow tree is a `<template shadowrootmode>`, and its host is the element around it. A browser shows the
    tree, with the host's children in its `<slot>` elements.
    """
    for template in reversed(page.select("template[shadowrootmode]")):
        host = template.parent
        if not isinstance(host, Element):
            continue
        template.extract()
        template.remove("style")  # Its rules would otherwise reach the whole page.
        slotted: dict[str, list[Node]] = {}
        for child in list(host.children):
            name = child.attr("slot") if isinstance(child, Element) else None
            slotted.setdefault(name or "", []).append(child.extract())
        for slot in template.select("slot"):
            if nodes := slotted.pop(slot.attr("name") or "", None):
                slot.clear()
                slot.extend(nodes)
        host.set_inner_html(template.inner_html)
    page.remove("template")


def _apply_styles(page: Document) -> None:
    """Remove what the page's CSS hides, and put the layout that it gives into the text."""
    prepare_styles(page)
    # The text is not changed until all styles are known, since that would alter what the selectors match.
    properties = "display", "float", "position", "vertical-align", "white-space"
    styles = [(element, computed_style(element)) for element in styled_elements(page, *properties)]
    keep_certain_hiding(page)  # From here on, only rules that are sure to apply can hide anything.
    for node in _hidden_nodes(page):
        node.extract()
    for element, style in styles:
        if isinstance(element.parent, Element):  # It is neither hidden nor the root.
            _lay_out(element, {name: style[name].lower() for name in properties})


def _lay_out(element: Element, style: dict[str, str]) -> None:
    """Put an element's line ends, white space and raised digits into its text."""
    if "flex" in style["display"] or "grid" in style["display"]:
        for child in list(element.children):
            if isinstance(child, Element):
                _put_on_its_own_line(child)
    is_out_of_flow = style["float"] != "none" or style["position"] in ("absolute", "fixed")
    if is_out_of_flow or _BLOCK_DISPLAY.match(style["display"]):
        _put_on_its_own_line(element)
    if style["white-space"] in _PRESERVED_BY_WHITE_SPACE:
        _translate(element, _PRESERVED_BY_WHITE_SPACE[style["white-space"]])
    if style["vertical-align"] in _SMALL:
        _, table = _SMALL[style["vertical-align"]]
        _shrink_number(element, table)


def _hidden_nodes(page: Document) -> list[Node]:
    """Return the elements and the texts that the page's CSS hides."""
    hidden: list[Node] = []
    for element in styled_elements(page, "display", "visibility"):
        if element.tag in ROOTS:
            continue
        style = computed_style(element)
        if style["display"].lower() == "none":
            hidden.append(element)
        elif style["visibility"].lower() in _INVISIBLE:
            hidden += filter(_is_invisible_text, element.descendants)
    return hidden


def _is_invisible_text(node: Node) -> bool:
    """Return whether it is text that stays hidden. An element in a hidden one may be visible again."""
    if not (isinstance(node, Text) and isinstance(node.parent, Element)):
        return False
    return computed_style(node.parent)["visibility"].lower() in _INVISIBLE


def _remove_unseen(page: Document) -> None:
    """Remove the elements whose text no browser shows, and all but the summary of closed `<details>`."""
    page.remove(_UNSEEN)
    for closed in page.select("details:not([open])"):
        for child in list(closed.children):
            if not (isinstance(child, Element) and child.tag == "summary"):
                child.extract()


def _flatten(page: Document) -> None:
    """Leave only text, `<br>` and a `<div>` for each block."""
    for selector, table in _SMALL.values():
        for element in page.select(selector):
            _shrink_number(element, table)
    for element in page.select(_PREFORMATTED):
        _translate(element, _PRESERVED)
    for element in page.select("img, input"):
        element.insert_after(Text(" "))
    for element in page.select(_PLACED):
        _put_on_its_own_line(element)
    page.strip_tags(f":not(br, {_BLOCKS})")
    for element in page.select(_BLOCKS):
        element.tag = "div"


def _shrink_number(element: Element, table: dict[int, int]) -> None:
    """Write a raised or lowered number in small digits. Otherwise ten to the sixth would read as 106."""
    if _NUMBER.match(element.text):
        _translate(element, table)


def _put_on_its_own_line(element: Element) -> None:
    element.insert_before(Element("br"))
    element.insert_after(Element("br"))


def _translate(element: Element, table: dict[int, int] | dict[int, str]) -> None:
    """Replace characters by a table, in all the text within an element."""
    for node in element.descendants:
        if isinstance(node, Text):
            node.data = node.data.translate(table)
