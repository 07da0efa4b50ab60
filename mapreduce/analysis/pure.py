"""The values, functions and methods that are known to have no effect and to depend on nothing unseen."""

import collections
import datetime
import decimal
import enum
import re
import sys
from collections.abc import Iterable

_IMMUTABLE = (
    *(type(None), bool, int, float, complex, str, bytes, range, re.Pattern, decimal.Decimal),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
)
# Not defaultdict, which changes when it is read.
_MUTABLE = (list, set, dict, collections.Counter, collections.OrderedDict)

# By module. None stands for all of its public functions.
_FUNCTIONS: dict[str, str | None] = {
    "builtins": (
        "abs all any ascii bin bool bytes chr complex dict divmod enumerate filter float format frozenset "
        "hex int isinstance iter len list map max min next oct ord pow range repr reversed round set slice "
        "sorted str sum tuple zip"
    ),
    "base64": "b64decode b64encode urlsafe_b64decode urlsafe_b64encode",
    "bisect": "bisect bisect_left bisect_right",
    "collections": "Counter OrderedDict defaultdict deque",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "functools": "reduce",
    "hashlib": "blake2b md5 sha1 sha256",
    "heapq": "nlargest nsmallest",
    "itertools": None,
    "json": "dumps loads",
    "math": None,
    "operator": "add itemgetter mul neg",
    "re": "compile escape findall finditer fullmatch match search split sub subn",
    "statistics": None,
    "string": "capwords",
    "unicodedata": None,
    "urllib.parse": "parse_qs quote unquote urlparse urlsplit",
    "zlib": "adler32 crc32",
}

# The functions and methods whose result is never something that they were given.
MAKERS = frozenset(
    {"bool", "bytes", "dict", "float", "frozenset", "int", "len", "list", "set", "sorted", "str", "tuple"}
    | {"Counter", "OrderedDict", "defaultdict", "deque", "findall", "loads"}
    | {"copy", *dir(str)}
)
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
_READ_THE_CLOCK_OR_ZONE = {"astimezone", "fromtimestamp", "now", "timestamp", "today", "utcnow"}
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
ATTRIBUTES = (
    frozenset(name for kind in _KINDS for name in dir(kind) if name[0] != "_") - _READ_THE_CLOCK_OR_ZONE
)
ATTRIBUTES |= _OF_RESULTS


def is_pure_function(value: object) -> bool:
    if isinstance(value, type) and issubclass(value, Exception):
        return value.__module__ == "builtins"
    for name, listed in _FUNCTIONS.items():
        if module := sys.modules.get(name):
            names: Iterable[str] = listed.split() if listed else (n for n in vars(module) if n[0] != "_")
            functions = (getattr(module, each) for each in names)
            if any(value is function and (listed or _is_from(function, name)) for function in functions):
                return True
    return False


def _is_from(function: object, module: str) -> bool:
    """Whether a module has defined it, and has not only imported it."""
    return callable(function) and getattr(function, "__module__", None) == module


def is_constant(value: object) -> bool:
    """Whether nothing in it can ever change."""
    if type(value) in (tuple, frozenset):
        return all(map(is_constant, value))  # type: ignore[call-overload]
    return type(value) in _IMMUTABLE or (isinstance(value, enum.Flag) and type(value).__module__ == "re")


def is_data(value: object) -> bool:
    """Whether it is made of the built-in types alone, so that only their methods can change it."""
    unseen, seen = [value], set()
    while unseen:
        if type(each := unseen.pop()) in _IMMUTABLE or id(each) in seen:
            continue
        if type(each) not in (*_MUTABLE, tuple, frozenset):
            return False
        seen.add(id(each))
        unseen += [*each, *each.values()] if isinstance(each, dict) else each  # type: ignore[arg-type]
    return True
