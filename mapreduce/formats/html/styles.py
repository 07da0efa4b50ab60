"""Finds where a page's CSS decides what text is shown, or where its lines end."""

import re
from contextlib import suppress

from turbohtml import Document, Element, SelectorSyntaxError
from turbohtml.cssom import StyleSheet

_PROPERTIES = ("display", "visibility", "white-space")
_ALWAYS_SHOWN = "display: inline !important; visibility: visible !important"
_CONDITIONAL_RULE = re.compile(r"@(?:container|import|layer|media|scope|supports)|:has\(", re.IGNORECASE)


def prepare_styles(page: Document) -> None:
    """Leave the page with only those styles that hold on any screen, once it has loaded."""
    if not _has_all_its_rules(page):
        page.remove("style")
    for sheet in page.select("style"):  # Older pages begin a sheet so, and turbohtml takes it for a selector.
        sheet.set_text(sheet.text.replace("<!--", ""))
    for root in page.select("html, body"):  # A page that hides the whole of itself has a script to show it.
        root.attrs["style"] = f"{root.attr('style') or ''}; {_ALWAYS_SHOWN}"


def styled_elements(page: Document) -> list[Element]:
    """Return the elements for which the page sets a property that affects their text."""
    elements = page.select(", ".join(f"[style*={name} i]" for name in _PROPERTIES))
    for sheet in page.select("style"):
        for rule in StyleSheet(sheet.text).rules:
            if any(name in rule.style for name in _PROPERTIES):
                with suppress(SelectorSyntaxError):  # Browsers drop such a rule too.
                    elements += page.select(rule.selector_text)
    return list(dict.fromkeys(elements))


def _has_all_its_rules(page: Document) -> bool:
    """Whether the style sheets can be applied. Another file or a screen's width may show what they hide."""
    if page.select_one("link[rel~=stylesheet i], style[media]"):
        return False
    return not any(_CONDITIONAL_RULE.search(sheet.text) for sheet in page.select("style"))
