"""Commands run in the locale of the shell that submitted them, except that they compare text as bytes."""

import locale
import os
import sys
from collections.abc import Mapping
from functools import cache

from framework.errors import WorkerFault

_CATEGORIES = ("LC_CTYPE", "LC_NUMERIC", "LC_TIME", "LC_MONETARY")
_PLAIN_UTF8 = ("C.UTF-8", "C.utf8", "UTF-8")  # Systems have different names for it.


def submitters_locale() -> dict[str, str]:
    """Return the locale that a command would have in this shell, by category.

    If any of those locales is not installed here, every category has the C locale.
    """
    variables = dict(os.environ)
    if _is_pythons_own_ctype():
        del variables["LC_CTYPE"]
    names = {
        category: variables.get("LC_ALL") or variables.get(category) or variables.get("LANG") or "C"
        for category in _CATEGORIES
    }
    return names if all(map(_is_installed, names.values())) else dict.fromkeys(_CATEGORIES, "C")


def with_locale(environment: Mapping[str, str], wanted: Mapping[str, str]) -> dict[str, str]:
    """Return a worker's environment with the submitter's locale in place of its own."""
    names = {category: _name_here(name) for category, name in wanted.items()}
    unrelated = {name: value for name, value in environment.items() if not is_locale_variable(name)}
    # The other categories come from LANG, so that a command can still say `LANG=C grep`.
    usual = names.get("LC_CTYPE", "C")
    others = {category: name for category, name in names.items() if name != usual}
    return unrelated | others | {"LANG": usual, "LC_COLLATE": "C"}


def is_locale_variable(name: str) -> bool:
    """Return whether this variable of the environment helps to choose the locale."""
    return name == "LANG" or name.startswith("LC_")


def _is_pythons_own_ctype() -> bool:
    """Return whether Python has set LC_CTYPE itself, as it does when it starts in the C locale."""
    if not (sys.flags.utf8_mode and os.environ.get("LC_CTYPE") in _PLAIN_UTF8):
        return False
    import psutil

    return bool(psutil.Process().environ().get("LC_CTYPE") != os.environ["LC_CTYPE"])


def _name_here(name: str) -> str:
    """Return this machine's name for a locale."""
    spellings = (name, *_PLAIN_UTF8) if name in _PLAIN_UTF8 else (name,)
    for spelling in spellings:
        if _is_installed(spelling):
            return spelling
    raise WorkerFault(
        f"Job failed: its commands need the locale {name}, which a worker lacks. "
        "Install it there, or run the job with LC_ALL=C.UTF-8."
    )


@cache
def _is_installed(name: str) -> bool:
    before = locale.setlocale(locale.LC_CTYPE)
    try:
        locale.setlocale(locale.LC_CTYPE, name)
    except locale.Error:
        return False
    locale.setlocale(locale.LC_CTYPE, before)
    return True
