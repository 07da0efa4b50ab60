"""`mrjob.py2`: names for scripts that once ran on Python 2 as well."""

from importlib import import_module
from io import StringIO
from typing import Any
from urllib.parse import ParseResult, urljoin, urlparse

__all__ = ["PY2", "ParseResult", "StringIO", "integer_types", "string_types", "to_unicode", "urljoin"]
__all__ += ["urlparse", "xrange"]

PY2 = False
string_types = (str,)
integer_types = (int,)
xrange = range


def to_unicode(s: bytes | str) -> str:
    """Return text as it is, and bytes decoded as UTF-8, or else as Latin-1, which never fails."""
    if isinstance(s, str):
        return s
    try:
        return s.decode()
    except UnicodeDecodeError:
        return s.decode("latin-1")


def __getattr__(name: str) -> Any:
    if name not in ("pathname2url", "urlopen"):
        raise AttributeError(f"module 'mrjob.py2' has no attribute {name!r}")
    return getattr(import_module("urllib.request"), name)  # It is slow to import.
