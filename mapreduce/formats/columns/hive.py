"""Hive's partition folders, such as `region=north/`, which hold a column that the files in them lack."""

import enum
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from functools import partial
from typing import Any

from mapreduce.core.missing import is_missing
from mapreduce.formats.columns.typed import from_text
from mapreduce.storage.partitions import NULL

HiveColumns = dict[str, Any]
Cell = tuple[str, str, str | None]  # a column's name, the name of its value's type, and that value as text
KINDS = {kind.__name__: kind for kind in (str, int, float, bool, date)}
MAX_COLUMN_BYTES = 100

_FOLDER = re.compile(r"(?<![^/])([^/=.?:][^/=?:]*)=([^/]*)(?=/)")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")  # not 007, whose zeros would be lost
# Other characters than ASCII stay as they are, since Spark would decode their escapes as Latin-1.
_UNSAFE_IN_VALUE = rf"(?=[\0-\x7f])[^\w.-]|\.\Z|\A_(?=(?i:{NULL[1:]})\Z)"
# A column's name gets no escapes, which Polars would keep. pyarrow passes over a folder that begins with _.
_UNSAFE_IN_COLUMN = re.compile(r'[/\\%=:*?"<>|\[\]{}]|\A[_.]')


def partition_of(path: str) -> dict[str, str | None]:
    if "=" not in path:
        return {}
    from urllib.parse import unquote

    if path.startswith(("http://", "https://")):
        path = unquote(path.partition("?")[0])
    # Escapes that are not UTF-8 become surrogates, for which a reader refuses the folder.
    decoded = partial(unquote, errors="surrogateescape")
    return {decoded(name): None if text == NULL else decoded(text) for name, text in _FOLDER.findall(path)}


def is_integer(text: str | None) -> bool:
    return text is None or (bool(_INTEGER.fullmatch(text)) and -(1 << 63) <= int(text) < 1 << 63)


def is_sql_null(text: str | None) -> bool:
    """Return whether DuckDB takes this for None, as it does in a column of any other type than text."""
    return text is not None and text.upper() == "NULL"


def integer_columns(paths: Iterable[str]) -> tuple[str, ...]:
    """Return the partition columns that hold integers. The whole input counts, so each has one type."""
    texts: dict[str, set[str]] = {}
    for name, text in {folder for path in paths for folder in partition_of(path).items()}:
        texts.setdefault(name, set()).update([] if text is None else [text])

    def are_integers(found: set[str]) -> bool:
        numbers = [text for text in found if not is_sql_null(text)]
        return all(map(is_integer, numbers)) and bool(numbers or not found)

    return tuple(sorted(name for name, found in texts.items() if are_integers(found)))


def stands_for(text: str | None, value: Any) -> bool:
    """Return whether a reader could have made the value from this text of a partition folder."""
    try:
        _, kind, own = cell_of("", value)
        if not own or not text:
            return not own and (not text or is_sql_null(text))
        return text == own or cell_of("", from_text(text, KINDS[kind]))[2] == own
    except ValueError:
        return False


def checked_columns(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Of `partition_by=`."""
    given = [names] if isinstance(names, str) else () if names is None else names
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
    """Raises ValueError if no folder's name can give the value back."""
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
    if type(value) in (float, date) or (type(value) is int and -(1 << 63) <= value < 1 << 63):
        return name, type(value).__name__, str(value)
    hint = " Use its date(), or format it." if isinstance(value, datetime) else ""
    raise ValueError(
        f"The column {name!r} of partition_by has {value!r:.100}, but a folder's name holds only Unicode "
        f"text, an int of 64 bits, a float, a bool, a date or None.{hint}"
    )


def folder_name(column: str, text: str | None, is_unclear: Callable[[str], bool]) -> str:
    """`is_unclear` chooses more characters to escape."""

    def escaped(char: str) -> str:
        return percent_encoded(char) if is_unclear(char) else char

    # Every second piece is an escape already.
    pieces = re.split("(%..)", _escape(_UNSAFE_IN_VALUE, text or ""))
    pieces[::2] = ("".join(map(escaped, piece)) for piece in pieces[::2])
    return f"{column}={NULL if text is None else ''.join(pieces)}"


def percent_encoded(text: str, errors: str = "surrogatepass") -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode(errors=errors))


def _escape(unsafe: str, text: str) -> str:
    return re.sub(unsafe, lambda match: percent_encoded(match[0]), text)
