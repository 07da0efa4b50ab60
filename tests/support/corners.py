"""The values at which an evaluator is likeliest to part from CPython."""

import functools
import sys
from collections import Counter, OrderedDict, defaultdict
from datetime import date
from decimal import Decimal
from math import inf, nan

SMALL_INTEGERS = [0, 1, -1, 2, 3, -3, 7, 62, 63, 64]
EDGES = [sign * (2**bits + step) for bits in (53, 63) for step in (-1, 0, 1) for sign in (1, -1)]
INTEGERS = [*SMALL_INTEGERS, 127, 128, 2**30, 2**31, 3037000500, 2**62, *EDGES, 2**64, -(10**30)]
FLOATS = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, 0.1, 2.675, 1e16, 1e308, -1e308, 5e-324, inf, -inf, nan]
FLOATS += [2.0**53, 2.0**62, 2.0**63, -(2.0**63)]
NUMBERS = [True, False, *INTEGERS, *FLOATS]

SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2007\u200a\u2028\u2029\u202f\u205f\u3000"
LONG = "long " + "x" * 300
PARTS = ["", " ", "a", "ab", "aa", ",", "\0", "é", "😀", "\ud83d", "\ude00", "\xa9", "\\1"]
TEXTS = [
    *PARTS,
    "aaa",
    "a,b,,c,",
    " a  b\tc ",
    "@AZ[`az{",
    "ΑΣ ßİǅſK",
    "٣²½",
    "a\0b",
    "é a é,😀",
    "\ud83d\ude00",
]
TEXTS += [f"a{SPACES}b\u200b\x00\x1b", "0123456789abcde,0123456,89abcdef ab", "ab" * 9 + "é", LONG]
NUMERALS = [
    *map(str, NUMBERS),
    "",
    "-",
    "+1",
    "-0",
    "007",
    "1_000",
    " 1",
    "1\n",
    "1\0",
    "٣",
    "²",
    "0x1f",
    "1e3",
]
NUMERALS += ["1.", ".5", ".", "1e", "1e+", "-.5E-3", "1e400", "1e-400", "0e999999999999999999999", "Infinity"]
NUMERALS += [
    "-nan",
    "9007199254740993.0",
    "1e23",
    "8.5e22",
    "0." + "0" * 30 + "1",
    "0" * 5000,
    "9" * 19,
    "--1",
]
JSONS = [*NUMERALS, "null", "nul", "true", "falsey", "NaN", "-Infinity", "[]", "[1,]", "[1 2]", " {} ", "{,}"]
JSONS += [
    '{"a":1,"b":[2.0,{"a":null}],"a":3}',
    '{"\\u0061":1}',
    '{"a" 1}',
    "{1:2}",
    '"a',
    '"\t"',
    '"\x7f"',
    "1 1",
]
JSONS += [
    '"\\ud83d\\ude00"',
    '"\\ud83d"',
    '"\\ude00\\ud83d"',
    '"\\u0000\\/\\b\\f\\n\\r\\t\\"\\\\"',
    '"\\x"',
    '"\\u12"',
]
JSONS += [
    '"é\\u00e9"',
    '"\ud83d\\ude00"',
    "\ufeff1",
    "\v1",
    "\xa01",
    "[" * 30 + "]" * 30,
    "1" * 5000,
    "-01",
    "1.e1",
]


def containers():
    """Return new containers: flat, nested, shared, large, and of the classes that only CPython knows."""
    shared, numbered = [1], dict(zip("abcdefghijkl", range(12), strict=True))
    sequences = [
        (),
        (1,),
        (1.0, "a"),
        ("a", "é"),
        (1, None),
        (nan,),
        ((1, 2), ("a", [])),
        [],
        [1],
        [3, True, 1, 2.5],
    ]
    sequences += [
        ["b", "", "é", "b"],
        [0.0, -0.0],
        [nan, 1.0],
        [shared, shared],
        [[2], [1, 0]],
        [2**63 - 1, 1],
    ]
    sequences += [[("a", 1), ("b", 2), ("a", 3)], list(range(20, 0, -1)), [LONG, LONG], [1e16, 1.0, -1e16]]
    tables = [
        {},
        {"a": 1},
        {"a": shared, "é": shared},
        {1: "a", "a": {"b": []}},
        {1.0: 1, None: 2, (1,): 3},
        numbered,
    ]
    tables += [set(), {1, 9, 17}, {"a", "b"}, frozenset({"a", 1}), Counter("abb"), OrderedDict(b=1, a=2)]
    return [*sequences, *tables, defaultdict(int, a=1)]


ATOMS = [None, True, False, 0, 1, -1, 2, 2**53 + 1, 2**63, 1.0, -0.0, 2.0**53, nan, "", "a", "é", b"a"]
ATOMS += [date(2020, 2, 29), Decimal(1), Decimal("NaN"), 1j]


@functools.cache
def special_characters():
    """Return every space and digit, and every character whose case is not a plain pair of letters."""
    everything = map(chr, range(min(sys.maxunicode + 1, 0x20000)))  # The later planes have none.
    return [each for each in everything if each.isspace() or each.isdigit() or _has_special_case(each)]


def _has_special_case(character):
    lower, upper = character.lower(), character.upper()
    return lower != upper and (lower.upper() != upper or upper.lower() != lower or len(lower + upper) > 2)
