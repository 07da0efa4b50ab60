"""Recognises the cells that a spreadsheet would run as formulas.

Such a cell gets a `'` in front when it is written, and loses it again when it is read.
"""

import re

_NUMBER = r"[-+](?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?\s*\Z"
_PHONE = r"\+\d[\d ().-]{6,}\Z"
# An operator, a call, or a reference to a cell, a sheet or another program.
_ACTIVE = r"""[=+*/^&|<>\[{"]|-\s?[\d(]|!['$\w]|[^\W\d][\w.]{0,255}+\s{0,255}+\("""
_CELL = r"\b[A-Za-z]{1,3}\$?\d+\b"
_FORMULA = re.compile(
    # A formula that begins with apostrophes is escaped too, so that the reader can always remove one.
    rf"'*+\s*+(?!{_NUMBER}|{_PHONE})(?:=\s*+\S|[-+@]++.*?(?:{_ACTIVE})|[-+].*?{_CELL})",
    re.DOTALL,
)
_ESCAPE = re.compile(r"'\s*+[-=+@]")

is_formula = _FORMULA.match


def may_have_escapes(text: str) -> bool:
    """Return whether any cell of this text may be an escaped formula. It is quick, and errs to True."""
    return "'" in text and any(sign in text for sign in "-=+@") and bool(_ESCAPE.search(text))


def unescaped(cell: str) -> str:
    """Return a cell without the `'` that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and is_formula(cell) else cell
