"""Renders the templates. Every value is escaped as text, unless a template made it."""

import re
import time

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.filters import do_filesizeformat
from markupsafe import Markup, escape

# XML cannot hold control characters and HTML hides them, so they are shown as Unicode's control pictures.
_VISIBLE = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"}
_VISIBLE |= {0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD}
# A terminal's colours and cursor moves, its titles and links, and its choice of character set.
_TERMINAL_CODE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|\([0B])")


def render(template: str, **values: object) -> str:
    """Return the text of a file in `templates/`, filled with these values."""
    return _templates.get_template(template).render(values)


def duration(seconds: float) -> str:
    """Return a length of time as people write it, such as "40 ms" or "2 min 5 s"."""
    if seconds < 0.9995:
        return f"{max(0, seconds) * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s"


def _ago(seconds: float) -> str:
    for unit, unit_s in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= unit_s:
            return f"{seconds // unit_s:.0f} {unit} ago"
    return "just now"


def _moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(at))


def _number(value: float) -> str:
    return f"{value:,}"


def _percent(fraction: float) -> str:
    decimals = 1 if fraction >= 0.001 else 2
    return f"{100 * fraction:.{decimals}f} %"


def _with_code(message: str) -> Markup:
    """Return a message as HTML, with the commands that it has in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(_finalize(message)))))


def _size(size_bytes: float) -> str:
    return do_filesizeformat(size_bytes) if size_bytes >= 1000 else f"{size_bytes:.0f} B"


def _finalize(value: object) -> object:
    """Tidy a value that a template prints: drop terminal codes, show control characters and round floats."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _TERMINAL_CODE.sub("", value).translate(_VISIBLE)
    return round(value, 2) if isinstance(value, float) else value


_templates = Environment(
    loader=PackageLoader("framework.web"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {"duration": duration, "ago": _ago, "moment": _moment, "with_code": _with_code}
_templates.filters |= {"number": _number, "percent": _percent, "size": _size}
