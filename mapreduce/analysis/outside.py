"""Whether some code can touch anything outside its process, such as a file, a database or a service.

It certainly cannot if every library that it can reach, and every attribute that it names, is known not to.
"""

import sys
from collections.abc import Iterable

from mapreduce.analysis import pure
from mapreduce.analysis.footprints import Footprint

# These only compute. Some can read or write a stream, but none can open one.
_LIBRARIES = frozenset(
    {"abc", "array", "base64", "binascii", "bisect", "builtins", "cmath", "collections", "copy", "csv"}
    | {"dataclasses", "datetime", "decimal", "difflib", "enum", "fractions", "functools", "hashlib", "heapq"}
    | {"html", "ipaddress", "itertools", "json", "math", "numbers", "numpy", "operator", "re", "statistics"}
    | {"string", "struct", "textwrap", "types", "typing", "unicodedata", "urllib.parse", "uuid", "zlib"}
)
# These built-ins, and these members of numpy, can reach outside although their modules are listed above.
_BUILT_INS = frozenset({"open", "input"})
_OF_NUMPY = frozenset(
    {"ctypeslib", "dump", "f2py", "fromfile", "fromregex", "genfromtxt", "lib", "load", "loadtxt", "memmap"}
    | {"save", "savetxt", "savez", "savez_compressed", "tofile"}
)
# These attributes of a mapper or a reducer, and of its context, are harmless.
_OF_A_CONTEXT = frozenset({"context", "count", "counters", "path", "paths", "side", "batch_size"})


def way_outside(footprint: Footprint, harmless: set[str]) -> str | None:
    """Name something through which the code perhaps reaches outside, or return None if it certainly cannot.

    `harmless` are the `harmless_attributes` of this step and of those beside it, since the code's records may
    be objects of their classes.
    """
    mentions = footprint.mentions
    if mentions.finds_any or mentions.finds_attributes:
        return "a name that it computes"
    if "numpy" in sys.modules and (of_numpy := _OF_NUMPY & (mentions.attributes | mentions.variables)):
        return min(of_numpy)
    unknown = {
        *(library for library in footprint.libraries if not _only_computes(library)),
        *(_BUILT_INS & mentions.variables),
    }
    unknown = unknown or mentions.attributes - harmless
    return min(unknown, default=None)


def _only_computes(module: str) -> bool:
    module = module.lstrip("_")  # The compiled half of `json` is `_json`.
    return module in _LIBRARIES or module.partition(".")[0] in _LIBRARIES


def harmless_attributes(footprints: Iterable[Footprint]) -> set[str]:
    """Return the names of the user's own members, and of those of the libraries that only compute."""
    names = {*pure.ATTRIBUTES, *_OF_A_CONTEXT, *dir(object), "__name__", "__qualname__"}
    for footprint in footprints:
        names |= footprint.members
        for library in filter(_only_computes, footprint.libraries - {"builtins"}):
            for name, member in getattr(sys.modules.get(library), "__dict__", {}).items():
                names.add(name)
                if isinstance(member, type):
                    names.update(dir(member))
    return names
