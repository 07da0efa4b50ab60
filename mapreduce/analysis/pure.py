"""The values, functions and methods that are known to have no effect and to depend on nothing unseen."""

import collections
import datetime
import decimal
import enum
import functools
import re
import sys
from typing import Any

from mapreduce.analysis.records import only_holds_fields
from mapreduce.analysis.standard import is_standard

_IMMUTABLE = (
    *(type(None), bool, int, float, complex, str, bytes, range, re.Pattern, decimal.Decimal),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
)
# A defaultdict is left out, since it changes when it is read.
_MUTABLE = (list, set, dict, collections.Counter, collections.OrderedDict)

# The pure functions, by module. None stands for all of its public functions.
_FUNCTIONS: dict[str, str | None] = {
    "builtins": (
        "abs all any ascii bin bool bytes chr complex dict divmod enumerate filter float format frozenset "
        "hex int isinstance iter len list map max min next oct ord pow range repr reversed round set slice "
        "sorted str sum tuple zip"
    ),
    "base64": "b64decode b64encode urlsafe_b64decode urlsafe_b64encode",
    "bisect": "bisect bisect_left bisect_right",
    "collections": "Counter OrderedDict defaultdict deque",
    "csv": "reader",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "functools": "reduce",
    "hashlib": "blake2b md5 sha1 sha256",
    "heapq": "nlargest nsmallest",
    "html": "escape unescape",
    "itertools": None,
    "json": "dumps loads",
    "math": None,
    "operator": "add itemgetter mul neg",
    "posixpath": "basename dirname normpath split splitext",
    "re": "compile escape findall finditer fullmatch match search split sub subn",
    "statistics": None,
    "string": "capwords",
    "unicodedata": None,
    "urllib.parse": "parse_qs parse_qsl quote quote_plus unquote unquote_plus urljoin urlparse urlsplit",
    "zlib": "adler32 crc32",
}

# The functions and methods whose result is never something that they were given.
MAKERS = frozenset(
    {"bool", "bytes", "dict", "float", "frozenset", "int", "len", "list", "set", "sorted", "str", "tuple"}
    | {"Counter", "OrderedDict", "defaultdict", "deque", "findall", "loads"}
    | {"copy", *dir(str)}
)
# The methods that change their object.
MUTATORS = frozenset(
    {
        "add",
        "append",
        "appendleft",
        "clear",
        "discard",
        "extend",
        "extendleft",
        "insert",
        "move_to_end",
        "pop",
    }
    | {"popitem", "popleft", "remove", "reverse", "rotate", "setdefault", "sort", "subtract", "update"}
    | {"difference_update", "intersection_update", "symmetric_difference_update"}
)
_KINDS = (*_IMMUTABLE, *_MUTABLE, tuple, frozenset, collections.deque, re.Match)
# These have no effect, and give the same result each time in one process, but not on every machine.
READ_THE_ZONE = frozenset({"astimezone", "fromtimestamp", "timestamp"})
_READ_THE_CLOCK_OR_ZONE = {*READ_THE_ZONE, "now", "today", "utcnow"}
# Attributes of hashes, parsed URLs and the like, which the functions above can give.
_OF_RESULTS = {
    "digest",
    "hexdigest",
    "from_iterable",
    "fragment",
    "hostname",
    "netloc",
    "path",
    "query",
    "scheme",
}
# All the attributes that a pure function may use.
ATTRIBUTES = (
    frozenset(name for kind in _KINDS for name in dir(kind) if name[0] != "_") - _READ_THE_CLOCK_OR_ZONE
)
ATTRIBUTES |= _OF_RESULTS
_CALLED_ON_RECORDS = ATTRIBUTES | READ_THE_ZONE | {"_asdict", "_make", "_replace"}


# The classes, beside those above, of what the pure functions give. Only a method in MUTATORS changes one.
_INERT_RESULTS = frozenset(
    {"datetime.IsoCalendarDate", "re.Match", "re.RegexFlag", "time.struct_time", "zoneinfo.ZoneInfo"}
    | {"_blake2.blake2b", "_hashlib.HASH", "urllib.parse.ParseResult", "urllib.parse.SplitResult"}
    | {"mapreduce.context._Totals"}
)


def is_inert(kind: type) -> bool:
    """Return whether the objects of a class do nothing but compute, unless a method in MUTATORS is called."""
    return kind in (*_IMMUTABLE, *_MUTABLE, tuple, frozenset) or (
        f"{kind.__module__}.{kind.__qualname__}" in _INERT_RESULTS
    )


def is_record(kind: object) -> bool:
    """Return whether it is a named tuple or dataclass whose known attributes run none of the user's code."""
    return type(kind) is type and only_holds_fields(kind, _CALLED_ON_RECORDS)


def is_pure_function(value: object) -> bool:
    """Return whether a value is one of the listed functions, or a built-in class of exception."""
    if isinstance(value, type) and issubclass(value, Exception):
        return value.__module__ == "builtins"
    return any(id(value) in _pure_functions_of(name) for name in _FUNCTIONS if name in sys.modules)


@functools.cache
def _pure_functions_of(name: str) -> dict[int, object]:
    """Return the listed functions of a module that has been imported, by id."""
    if not is_standard(name):
        return {}
    module, listed = sys.modules[name], _FUNCTIONS[name]
    if listed:
        functions = [getattr(module, each) for each in listed.split()]
    else:
        functions = [each for label, each in vars(module).items() if label[0] != "_" and _is_from(each, name)]
    return {id(function): function for function in functions}


def _is_from(function: object, module: str) -> bool:
    """Return whether a module has defined this function, and has not only imported it."""
    return callable(function) and getattr(function, "__module__", None) == module


def is_constant(value: object) -> bool:
    """Return whether nothing in a value can ever change."""
    if type(value) in (tuple, frozenset):
        return all(map(is_constant, value))  # type: ignore[call-overload]
    return type(value) in _IMMUTABLE or (isinstance(value, enum.Flag) and type(value).__module__ == "re")


def is_data(value: object) -> bool:
    """Return whether a value is made of built-in types alone, so that only their methods can change it."""
    unseen: list[Any] = [value]
    seen = set()
    while unseen:
        each = unseen.pop()
        if type(each) in _IMMUTABLE or id(each) in seen:
            continue
        if type(each) not in (*_MUTABLE, tuple, frozenset):
            return False
        seen.add(id(each))
        unseen += each
        if isinstance(each, dict):
            unseen += each.values()
    return True
