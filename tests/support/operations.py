"""Each operation that the evaluator has, as code on `a`, `b` and `c`, with the operands to try it on."""

from tests.support.corners import (
    ATOMS,
    FLOATS,
    JSONS,
    NUMBERS,
    NUMERALS,
    PARTS,
    SMALL_INTEGERS,
    TEXTS,
    containers,
)

CONTAINERS = containers()
ANYTHING = [*ATOMS, *CONTAINERS]
POSITIONS = [None, True, 0, 1, 2, -1, -2, 17, -40, 2**63 - 1, -(2**63), 2**64, 1.0]
SEQUENCES = ["", "abc", "aé😀\ud83db", (), (1, "a", None), [], [1, [2], 3], {1: 2}, b"abc"]
FEW = [None, 1, "a", []]
PATTERNS = [
    r"\w+",
    r"\W+",
    r"\d+",
    r"\S+",
    r"\s+",
    r"[a-z]+",
    r"[^\W\d_]+",
    r"\b\w+\b",
    r"[^,]+",
    r"\s",
    r"[^a-z\s]",
]
DECIMALS = [whole + part / 1000 for whole in (0, -2, 1234567) for part in range(5, 1000, 35)]


def _spelled(template, names):
    return [template.format(name) for name in names.split()]


def _each(templates, *pools):
    return [(template, pools) for template in templates]


OPERATIONS = [
    *_each(_spelled("a {} b", "+ - * / // % & | ^ == != < <= > >="), NUMBERS, NUMBERS),
    *_each(
        ["min(a, b)", "max(a, b)", "sum([a, b])", "a in [b]", "a in {b}", "(a,) < (b,)"], NUMBERS, NUMBERS
    ),
    *_each(["a ** b", "a << b", "a >> b", "round(a, b)"], NUMBERS, [True, *SMALL_INTEGERS, 15, 16, *FLOATS]),
    *_each(["round(a, b)"], DECIMALS, range(-1, 17)),
    *_each(["sum([a, b, c])"], FLOATS, FLOATS, [1.0, -1e16, -0.0, 1]),
    *_each(["list(range(a, b, c))"], *[[-2, 0, True, 3, 1.0]] * 3),
    *_each(["next(x for x in range(a, b, c))"], *[[0, 1, -1, 2**63 - 1, -(2**63), 2**63]] * 3),
    *_each(
        _spelled("{}(a)", "- + ~ abs int float round str bool not")
        + _spelled("math.{}(a)", "floor ceil sqrt isnan isfinite")
        + ["f'{a}'", "f'<{a!r:>5}>'", "f'{a:.2f}'", "a is None", "a is True", "a is not False"]
        + ["list(enumerate('ab', a))"],
        [*NUMBERS, *ANYTHING],
    ),
    *_each(["int(a)", "float(a)"], NUMERALS),
    *_each(["json.loads(a)", "json.loads('[' + a + ']')"], JSONS),
    *_each(
        _spelled("a.{}()", "lower upper isalpha isdigit isalnum isascii")
        + _spelled("a.{}()", "strip lstrip rstrip split")
        + ["len(a)", "[x for x in a]", "f'{a}é{a}'", "a[1:].upper()"],
        [*TEXTS, None, b" a"],
    ),
    *_each([f"re.findall({pattern!r}, a)" for pattern in PATTERNS], TEXTS),
    *_each([f"re.sub({pattern!r}, '', a)" for pattern in PATTERNS], TEXTS),
    *_each([r"re.sub(r'\W+', b, a)"], TEXTS, PARTS),
    *_each(
        _spelled("a.{}(b)", "strip lstrip rstrip startswith endswith removeprefix removesuffix")
        + _spelled("a.{}(b)", "find index count split partition rpartition join")
        + [
            "a.rsplit(b, 1)",
            "a + b",
            "b in a",
            "a < b",
            "a == b",
            "a.startswith((b, 'a'))",
            "a.join([b, a, b])",
        ],
        TEXTS,
        [*PARTS, None, ("a", 1), ["a"]],
    ),
    *_each(["a.replace(b, c)"], TEXTS, PARTS, ["", "é", "aa"]),
    *_each(["a.split(b, c)", "a.split(b, maxsplit=c)"], TEXTS, [None, ",", "aa"], [0, 1, 2, -1, True, 2**63]),
    *_each(
        ["a.find(b, c)", "a.index(b, c)"], ["", "abcabc", "éab", "a" * 20 + "b"], ["", "a", "b"], POSITIONS
    ),
    *_each(["a[b]", "a[::b]", "x = list(a); x.pop(b), x", "x = list(a); x[b] = 0; x"], SEQUENCES, POSITIONS),
    *_each(["a[b:c]"], SEQUENCES, POSITIONS, POSITIONS),
    *_each(
        _spelled("{}(a)", "len list tuple set dict Counter")
        + _spelled("{}(a)", "sum min max sorted any all ','.join")
        + [
            "a",
            "[a, a]",
            "a.copy()",
            "[x for x in a]",
            "list(a.items())",
            "list(a.values())",
            "{**a}",
            "[*a, 1]",
        ]
        + ["sorted(a, reverse=True)", "sorted(a, key=str)", "max(a, key=len, default=0)", "list(pairwise(a))"]
        + ["x, y = a; y, x", "x, *y = a; y, x", "x = list(a); x.sort(); x", "x = list(a); x.pop(), x"]
        + ["Counter(x for x in a).most_common()", "list(reversed(a))", "list(filter(None, a))"]
        + _spelled("isinstance(a, {})", "int float str list dict set Counter (tuple,bool)"),
        ANYTHING,
    ),
    *_each(["Counter(list(a)).most_common(b)"], ["", "abbccd", "abcdefghijjkkl"], POSITIONS),
    *_each(
        _spelled("a {} b", "== < + in")
        + _spelled("a.{}(b)", "get count")
        + ["a[b]", "list(zip(a, b))"]
        + ["x = list(a); x += b; x", "x = list(a); x.extend(b); x", "x = dict(a); x.update(b); x"]
        + ["x = dict(a); x.pop(b, 0), x", "x = dict(a); x.setdefault(b, 0), x", "x = dict(a); del x[b]; x"]
        + ["x = set(list(a)); x.add(b); x", "x = set(list(a)); x.update(b); x", "{a: 1, b: 2}"]
        + ["x = Counter(list(a)); x.update(b); x", "x = defaultdict(list); x[a].append(1); x[b], len(x)"],
        ANYTHING,
        ANYTHING,
    ),
    *_each(["sorted([a, b, c])", "min([(0, a), (0, b), (0, c)])"], ATOMS[:15], ATOMS[:15], FEW),
]


def mapper_of(operation):
    """Return a module whose mapper emits the last expression of an operation, given its operands."""
    *statements, result = operation.split("; ")
    lines = ["a, b, c = operands", *statements, f"yield key, ({result})"]
    return "def code(key, operands):\n" + "".join(f"    {line}\n" for line in lines)
