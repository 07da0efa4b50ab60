"""Hive's partition folders, such as `region=north/`, which hold a column that the files in them lack."""

import enum
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from functools import partial
from typing import Any

from mapreduce.core.missing import is_missing
from mapreduce.formats.columns.typed import from_text, has_64_bits
from mapreduce.storage.partitions import NULL

HiveColumns = dict[str, Any]
Cell = tuple[str, str, str | None]  # a column's name, the name of its value's type, and that value as text
KINDS = {kind.__name__: kind for kind in (str, int, float, bool, date)}
MAX_COLUMN_BYTES = 100

# A folder such as `name=text/`, at the start of a path or after a slash.
_FOLDER = re.compile(r"(?<![^/])([^/=.?:][^/=?:]*)=([^/]*)(?=/)")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")  # not 007, whose zeros would be lost
# These are escaped: most ASCII signs, a last dot, and the first character of text that would be read as None.
# Other characters than ASCII stay as they are, since Spark would decode their escapes as Latin-1.
_UNSAFE_IN_VALUE = rf"(?=[\0-\x7f])[^\w.-]|\.\Z|\A_(?=(?i:{NULL[1:]})\Z)"
# A column's name gets no escapes, which Polars would keep. pyarrow passes over a folder that begins with _.
_UNSAFE_IN_COLUMN = re.compile(r'[/\\%=:*?"<>|\[\]{}]|\A[_.]')


def partition_of(path: str) -> dict[str, str | None]:
    """Return the text of each partition folder in a path, by its column. Hive's name for null is None."""
    if "=" not in path:
        return {}
    from urllib.parse import unquote

    if path.startswith(("http://", "https://")):
        path = unquote(path.partition("?")[0])
    # Escapes that are not UTF-8 become surrogates, for which a reader refuses the folder.
    decoded = partial(unquote, errors="surrogateescape")
    return {decoded(name): None if text == NULL else decoded(text) for name, text in _FOLDER.findall(path)}


def is_integer(text: str | None) -> bool:
    """Return whether a folder's text fits a column of integers, as None does."""
    if text is None:
        return True
    return bool(_INTEGER.fullmatch(text)) and has_64_bits(int(text))


def is_sql_null(text: str | None) -> bool:
    """Return whether a folder's text is `NULL`, which DuckDB takes for None in a column that is not text."""
    return text is not None and text.upper() == "NULL"


def integer_columns(paths: Iterable[str]) -> tuple[str, ...]:
    """Return the partition columns that hold integers. The whole input counts, so each has one type."""
    texts: dict[str, set[str | None]] = {}
    for path in paths:
        for name, text in partition_of(path).items():
            texts.setdefault(name, set()).add(text)
    return tuple(sorted(name for name, found in texts.items() if _are_integers(found - {None})))


def _are_integers(texts: set[str | None]) -> bool:
    """Return whether these texts are all integers. `NULL` may stand among them, but alone it is a word."""
    numbers = [text for text in texts if not is_sql_null(text)]
    if texts and not numbers:
        return False
    return all(map(is_integer, numbers))


def stands_for(text: str | None, value: Any) -> bool:
    """Return whether a reader could have made the value from this text of a partition folder."""
    try:
        _, kind, own = cell_of("", value)
        # The value is None or an empty string.
        if not own:
            return not text or is_sql_null(text)
        if not text:
            return False
        if text == own:
            return True
        # The folder may spell the same value in another way, such as 1.50 for 1.5.
        _, _, rewritten = cell_of("", from_text(text, KINDS[kind]))
        return rewritten == own
    except ValueError:
        return False


def checked_columns(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the names that were given as `partition_by=`. Raise ValueError unless folders can have them."""
    if names is None:
        return ()
    given = [names] if isinstance(names, str) else names
    are_names = isinstance(given, Sequence) and all(isinstance(name, str) and name for name in given)
    if not are_names or len(set(given)) < len(given):
        raise ValueError(f"partition_by must be a list of different column names, not {names!r}")
    for name in given:
        if not name.isprintable() or len(name.encode()) > MAX_COLUMN_BYTES:
            raise ValueError(f"partition_by has {name!r:.120}, which is too long or odd for a folder's name")
        if unsafe := _UNSAFE_IN_COLUMN.search(name):
            raise ValueError(
                f"partition_by has {name!r}, whose {unsafe[0]!r} other programs would misread in a folder's "
                "name. Rename the column in the mapper."
            )
    return tuple(given)


def cell_of(name: str, value: Any) -> Cell:
    """Return a value as a partition folder holds it. Raise ValueError if no folder could give it back."""
    if isinstance(value, enum.Enum):
        value = value.value
    if type(value).__module__ == "numpy" and getattr(value, "ndim", 1) == 0 and value.dtype.kind in "biuf":
        value = value.item()
    if value is None or is_missing(value):
        return name, "", None
    if isinstance(value, str) and not re.search("[\ud800-\udfff]", value):
        return name, "str", str.__str__(value)
    if isinstance(value, bool):
        return name, "bool", str(value).lower()
    if type(value) in (float, date) or (type(value) is int and has_64_bits(value)):
        return name, type(value).__name__, str(value)
    hint = " Use its date(), or format it." if isinstance(value, datetime) else ""
    raise ValueError(
        f"The column {name!r} of partition_by has {value!r:.100}, but a folder's name holds only Unicode "
        f"text, an int of 64 bits, a float, a bool, a date or None.{hint}"
    )


def folder_name(column: str, text: str | None, is_unclear: Callable[[str], bool]) -> str:
    """Return the name of the folder for one value.

    Unsafe characters are escaped, and so is any other for which `is_unclear` returns True.
    """

    def escaped(char: str) -> str:
        return percent_encoded(char) if is_unclear(char) else char

    if text is None:
        return f"{column}={NULL}"
    safe = re.sub(_UNSAFE_IN_VALUE, lambda match: percent_encoded(match[0]), text)
    # Every second piece is an escape already.
    pieces = re.split("(%..)", safe)
    pieces[::2] = ("".join(map(escaped, piece)) for piece in pieces[::2])
    return f"{column}={''.join(pieces)}"


def percent_encoded(text: str, errors: str = "surrogatepass") -> str:
    """Return the text with every byte of its UTF-8 as an escape such as `%2F`."""
    return "".join(f"%{byte:02X}" for byte in text.encode(errors=errors))
