"""Finds where a page's CSS decides what text is shown, or where its lines end."""

import re
from contextlib import suppress

from turbohtml import Document, Element, SelectorSyntaxError
from turbohtml.cssom import StyleSheet

ROOTS = ("html", "body")
_ALWAYS_SHOWN = "display: inline !important; visibility: visible !important"
# This is in every browser's own sheet, so any rule of the page outranks it.
_HIDDEN_BY_DEFAULT = ":where([hidden], [popover], dialog:not([open])) { display: none }"
# This finds CSS whose effect we cannot be sure of, such as a rule that depends on the screen.
_UNKNOWN_RULE = re.compile(
    r"@(?:container|import|layer|media|scope|supports)|:has\("
    r"|(?:\A|})[^@{}]*+{[^{}]*+{",  # turbohtml passes over a rule within another.
    re.IGNORECASE,
)


def prepare_styles(page: Document) -> None:
    """Make the page's styles those that a browser applies once it has loaded."""
    # Older pages begin a sheet with `<!--`, which turbohtml takes for a selector.
    for sheet in page.select("style"):
        sheet.set_text(sheet.text.replace("<!--", ""))
    # A page that hides the whole of itself has a script to show it.
    for root in page.select(", ".join(ROOTS)):
        root.attrs["style"] = f"{root.attr('style') or ''}; {_ALWAYS_SHOWN}"


def keep_certain_hiding(page: Document) -> None:
    """Remove the page's sheets unless what they hide is hidden on any screen, and add a browser's own.

    Another file, or a rule for some width, may show what a sheet hides.
    """
    has_others = page.select_one("link[rel~=stylesheet i], style[media]")
    if has_others or any(_UNKNOWN_RULE.search(sheet.text) for sheet in page.select("style")):
        page.remove("style")
    defaults = Element("style")
    defaults.set_text(_HIDDEN_BY_DEFAULT)
    for head in page.select("html > head"):
        head.insert(0, defaults)


def styled_elements(page: Document, *properties: str) -> list[Element]:
    """Return the elements for which the page sets any of these properties."""
    elements = page.select(", ".join(f"[style*={name} i]" for name in properties))
    for sheet in page.select("style"):
        for rule in StyleSheet(sheet.text).rules:
            if any(name in rule.style for name in properties):
                with suppress(SelectorSyntaxError):  # Browsers drop such a rule too.
                    elements += page.select(rule.selector_text)
    return list(dict.fromkeys(elements))
